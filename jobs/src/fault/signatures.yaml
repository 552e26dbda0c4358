# Regular expressions by label. Each is searched for anywhere in one line: prefixes differ between
# drivers and log tools, and a process's message can follow a progress bar.

device_lost:
  # amdgpu. A failed ring reset is not this, since a full reset follows it.
  - 'GPU reset\(\d+\) failed'
  - 'GPU reset end with ret = -\d'
  - 'GPU Recovery Failed'
  - '(?i)(ASIC|GPU mode\d|BACO) reset failed'
  - 'amdgpu_device_ip_resume failed'
  - 'resume of IP block <\w+> failed'
  - 'device lost from bus'
  - 'device wedged, needs recovery'
  - 'SMU: (response:0xFFFFFFFF|bus error)'
  # PCI
  - 'pci_channel_io_perm_failure'
  - 'not ready \d+ms after [\w ]+; giving up'
  - '(Unable to|can.t) change power state from D\w+ to D0.*inaccessible'
  # NVIDIA
  - 'fallen off the bus'
  - 'Xid \([^)]*\): (79,|154,.*Reboot Required\)\s*$)'
  - 'GPU is lost\.'
  # Windows
  - 'VIDEO_TDR_FAILURE'

gpu_hang:
  # Scheduler firmware, from gfx11 on
  - 'MES(\(\d+(, ?\d+)?\))? failed to respon(se|d to) msg='
  - 'MES(\(\d+(, ?\d+)?\))? ring buffer is full'
  - 'MES might be in unrecoverable state'
  - 'failed to remove hardware queue from MES'
  # The same before gfx11
  - 'qcm fence wait loop timeout expired'
  - '(?i)queue preemption (failed|time out)'
  - 'cp might be in an unrecoverable state'
  # Kernel rings and power firmware
  - 'ring \S+ timeout, (signaled seq=|last signaled seq=|but soft recovered)'
  - 'SMU: (I.m not done with|No response)'
  # Runtimes
  - 'HW Exception by GPU.*GPU Hang'
  - '(hip|cuda)ErrorLaunchTime[Oo]ut\b|CUDA_ERROR_LAUNCH_TIMEOUT'
  - 'the launch timed out and was terminated'
  # NVIDIA: stopped processing, context switch timeout, GSP firmware
  - 'Xid \([^)]*\): (8|109|119|120),'
  # Windows: event 4101, and the adapter and engine timeouts
  - 'Display driver \S+ stopped responding'
  - 'VIDEO_(TDR|ENGINE)_TIMEOUT_DETECTED|DXGI_ERROR_DEVICE_HUNG'

gpu_memory_fault:
  # amdgpu
  - '\[(gfx|mm)hub\w*\] ((no-)?retry |VMC )?page fault'
  - 'VM_L2_PROTECTION_FAULT_STATUS'
  - 'GPU fault detected: \d+'
  # Runtimes
  - 'Memory access fault by GPU'
  - 'Memory critical error by agent'
  - 'HW Exception by GPU.*ECC'
  - 'HSA_STATUS_ERROR_MEMORY_(FAULT|APERTURE_VIOLATION)'
  - '(hip|cuda)Error(IllegalAddress|MisalignedAddress|ECCNotCorrectable|ECCUncorrectable)\b'
  - 'CUDA_ERROR_(ILLEGAL_ADDRESS|MISALIGNED_ADDRESS|ECC_UNCORRECTABLE)'
  - 'an illegal memory access was encountered|CUDA error: misaligned address'
  - 'uncorrectable ECC error encountered'
  # NVIDIA: MMU fault, ECC
  - 'Xid \([^)]*\): (31|48|94|95),'

gpu_reset:
  - 'GPU reset( begin!| succeeded|\(\d+\) succeeded)'
  - '(MODE[012]|BACO|GPU (smu |psp )?mode[012]) reset\s*$'
  - 'VRAM is lost due to GPU reset'
  - 'Starting \S+ ring reset'
  - 'Ring \S+ reset (succeeded|failed|failure)'
  - 'queue id 0x[[:xdigit:]]+ at pasid \S+ is reset'
  - 'device wedged, but (recovered through reset|no recovery needed)'
  - 'Xid \([^)]*\): 154,.*Reset( Required)?\)\s*$'

out_of_memory:
  # Device
  - '(hip|cuda)Error(OutOfMemory|MemoryAllocation)\b|CUDA_ERROR_OUT_OF_MEMORY'
  - '(?i)\b(hip|cuda|rocm|error|failed)\W{1,4}(\d+\W{1,4})?out of memory'
  - 'HSA_STATUS_ERROR_OUT_OF_RESOURCES.*Available Free mem'
  - 'Not enough memory for command submission'
  # Host
  - '[Oo]ut of memory: Kill(ed)? process'
  - 'std::bad_alloc|memory allocation of \d+ bytes failed'

no_device:
  - '(hip|cuda)Error(NoDevice|InsufficientDriver)\b|CUDA_ERROR_NO_DEVICE'
  - 'no (ROCm|CUDA)-capable device is detected'
  - 'No (HIP|CUDA) GPUs are available'
  - 'CUDA driver version is insufficient'
  - 'Unable to open /dev/kfd|ROCk module is NOT loaded'
  - 'No WDDM adapters found'
  # At start-up this means an unusable device or driver, whatever its name says.
  - '(Call returned|hsa_init\b.*) HSA_STATUS_ERROR_OUT_OF_RESOURCES'

missing_code_object:
  - '(hip|cuda)Error(NoBinaryForGpu|NoKernelImageForDevice|InvalidDeviceFunction|InvalidImage|InvalidKernelImage)\b'
  - 'CUDA_ERROR_(NO_BINARY_FOR_GPU|INVALID_IMAGE)'
  - 'invalid device function'
  - 'device kernel image is invalid'
  - 'no kernel image is available for execution'
  - 'No compatible code objects found'
  - 'kpack_load_code_object failed'
  - '(Cannot read|Could not load) .*TensileLibrary'

launch_failure:
  - '(hip|cuda)Error(LaunchFailure|IllegalInstruction)\b'
  - 'CUDA_ERROR_(LAUNCH_FAILED|ILLEGAL_INSTRUCTION)'
  - 'unspecified launch failure|an illegal instruction was encountered'
  # Queue aborts. Those for memory also match above, which takes precedence.
  - '(aborting with error ?:|Queue error -) HSA_STATUS_ERROR'
  - 'HSA_STATUS_ERROR_(ILLEGAL_INSTRUCTION|INVALID_ISA|EXCEPTION)\b'
  # NVIDIA: shader exception, stopped after an application's error
  - 'Xid \([^)]*\): (13|43),'

compiler_crash:
  - '(HIP|NV)RTC_ERROR_(COMPILATION|INTERNAL_ERROR|LINKING)'
  - 'Code object build failed'
  - 'LLVM ERROR: '
  - 'PLEASE submit a bug report to .*llvm'
  # A frame of a crash trace, as Windows, glibc, LLVM and gdb print it
  - 'amd_comgr\w*\.dll\(0x[[:xdigit:]]+\) \+ 0x'
  - 'libamd_comgr\.so[.\d]*(\(\w*)?\+0x'
  - '#\d+ +0x[[:xdigit:]]+ .*libamd_comgr\.so'

missing_database:
  # Below the level Warning this is a user database that does not exist yet.
  - '(Warning|Error) \[[^\]]*\] File is unreadable'
  - 'Db file does not exist'

crash:
  - 'Segmentation fault|\(core dumped\)'
  - '\bSIG(SEGV|ABRT|BUS|FPE|ILL) received|(signal|killed by) SIG(SEGV|ABRT|BUS|FPE|ILL)\b'
  - 'Process received signal'
  - 'Received [\w -]+ signal\s*$|SIGNAL raised in: '
  - 'terminate called (after throwing|without an active exception)'
  - ': Assertion .* failed\.'
  - 'ERROR: AddressSanitizer: '
  - 'segfault at [[:xdigit:]]+ ip '
  # Windows
  - 'Exception Code: 0x[8C]'
  - 'SEH exception with code'
  - '(?i)exit (status|code):? 0xc0000[[:xdigit:]]{3}\b'

# Lines that would otherwise match above.
benign:
  # googletest naming a test, which may be named after an error
  - '^(\d+: )?\[( RUN      |       OK |  FAILED  |  SKIPPED | DISABLED )\] [\w/]+\.[\w/]+( \(\d+ ms\)|, where .*)?\s*$'
  - '^(\d+: )?(Note: Google Test filter = |\[-{10}\] \d+ tests? from )'
  # MIOpen compiles what a kernel database would have held.
  - 'File is unreadable.*\.u?kdb\b'
  # Power and PCI trouble of devices that are plainly not GPUs
  - '\b(nvme|xhci_hcd|iwlwifi|thunderbolt|snd_hda_intel) [[:xdigit:]]{4}:[[:xdigit:]]{2}:'
