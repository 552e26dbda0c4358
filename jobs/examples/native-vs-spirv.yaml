# The same convolutions from native code and from SPIR-V, for a build that has both.
# SPIR-V is compiled at load, so compare first_run_ms with warm_run_ms.
#
#   gfxfarm run jobs/examples/native-vs-spirv.yaml --build therock.tar.gz --all-cases --json times.json
#
# Only kernels in offload bundles can come from SPIR-V, so this takes CK's, from a build made without kpack.
name: native-vs-spirv
suites:
  - name: convolutions
    kind: conv
    runner: miopen
    require: [code, ck, spirv]
    cases: convolutions.txt
    types: [fp16, bf16]
    include: ["*-NHWC-*"]
    warm: true
    variants:
      native: {}
      spirv:
        env: {HIP_FORCE_SPIRV_CODEOBJECT: "1"}
