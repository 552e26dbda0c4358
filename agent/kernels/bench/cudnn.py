"""Times cuDNN's fp32 forward convolutions, without TF32, on the forward cases of a list.

Usage: cudnn.py LIST    where LIST holds 2D MIOpenDriver commands with long flags
"""

import statistics
import sys

import torch

WARM_UPS, REPEATS = 3, 10


def forward_shapes(path):
    shapes = set()
    for line in open(path):
        words = line.split()[2:]
        flags = {k[2:]: int(v) for k, v in zip(words[::2], words[1::2]) if v.isdigit()}
        if flags and (flags["forw"] == 0 or flags["forw"] & 1):
            names = ("in", "fil", "conv_stride", "pad", "dilation")
            size, kernel, *steps = ((flags[f"{name}_h"], flags[f"{name}_w"]) for name in names)
            channels, groups = flags["in_channels"], flags["group_count"]
            x = (flags["batchsize"], channels, *size)
            w = (flags["out_channels"], channels // groups, *kernel)
            shapes.add((x, w, *steps, groups))
    return sorted(shapes)


def measure(x, w, *settings):
    """Returns the FLOP, and the median seconds of cuDNN's fastest algorithm."""
    x, w = (torch.randn(shape, device="cuda") for shape in (x, w))
    events = [torch.cuda.Event(enable_timing=True) for _ in range(WARM_UPS + REPEATS + 1)]
    events[0].record()
    for event in events[1:]:
        y = torch.nn.functional.conv2d(x, w, None, *settings)
        event.record()
    torch.cuda.synchronize()
    times = [start.elapsed_time(end) / 1e3 for start, end in zip(events, events[1:])]
    return 2 * y.numel() * w[0].numel(), statistics.median(times[WARM_UPS:])


torch.backends.cudnn.benchmark = True
torch.backends.cudnn.allow_tf32 = False
results = [measure(*shape) for shape in forward_shapes(sys.argv[1])]
flop, seconds = map(sum, zip(*results))
print(
    f"cuDNN {torch.backends.cudnn.version()} (PyTorch {torch.__version__}) on "
    f"{torch.cuda.get_device_name()}: {len(results)} shapes, {flop / 1e9:.1f} GFLOP, "
    f"{seconds * 1e3:.2f} ms, {flop / seconds / 1e12:.1f} TFLOP/s"
)
