//! Each command in `docs/verification.md`, as far as it goes without a GPU.

use crate::harness::{Debian, Gpu, assert_has, repository};

/// A tree laid out as TheRock's, with Debian's MIOpen and a googletest program as rocblas-test.
fn make_build(debian: &Debian) {
    let lab = &debian.lab;
    debian.add_to_build("MIOpenDriver");
    debian.add_to_build("miopen_gtest");
    debian.hip_program("gfx1030", "build/bin/program");
    lab.write("scal.cpp", "#include <gtest/gtest.h>\nTEST(quick, a_scal_f32) {}");
    lab.shell("c++ scal.cpp -o build/bin/rocblas-test -lgtest -lgtest_main -pthread").expect(0);
    lab.write(
        "build/bin/MIOpen/CTestTestfile.cmake",
        "add_test(quick ../miopen_gtest --gtest_filter=*CPU_Cache*)\nset_tests_properties(quick PROPERTIES LABELS quick)",
    );
    lab.write(
        "build/share/miopen/db/gfx1030_36.HIP.fdb.txt",
        "4-9-7-3x3-6-9-7-2-1x1-1x1-1x1-0-NCHW-FP32-F=ConvDirectNaiveConvFwd:0.5,0,miopenConvolutionFwdAlgoDirect\n",
    );
    lab.write(
        "build/share/miopen/db/gfx1030_36.db.txt",
        "2x5x9x7x1x3x3x1x6x2x1x1x0x1x1x0x1x1x0x0x1xNCHWxFP32xF=ConvBinWinogradRxSf2x3:3\n",
    );
    lab.shell(&format!("tar cf build.tar -C build . && ln -s '{}' jobs", repository("jobs")))
        .expect(0);
}

#[test]
#[ignore = "needs Debian's ROCm from .ci/rocm, bubblewrap, a C++ compiler and googletest"]
fn every_command_on_the_page_gets_as_far_as_a_made_up_card_allows() {
    let debian = Debian::new();
    make_build(&debian);
    let hardware = debian.lab.host("local", &[Gpu::GFX1030]);
    let passed = "--pass-env LD_PRELOAD --pass-env MIOPEN_DEBUG_CONV_GEMM";
    let card = format!("{hardware} {passed}");
    // What tells each command from the rest, its further flags, its exit code and what it says.
    let mut expected = vec![
        ("gfxfarm doctor", &*hardware, 1, "gfx1030  72 CUs"),
        ("smoke.yaml", "", 0, "70 passed"),
        ("drill.yaml", "", 0, "2 flaky"),
        ("inspect", "", 0, "native in 1 bundle"),
        ("miopen.yaml", &card, 0, "7 passed"),
        ("rocblas.yaml", &card, 0, "1 passed"),
        // Debian's MIOpen has no CK, and opens no system find database.
        ("ck.yaml", &card, 1, "the build has no CK plugin for gfx1030"),
        ("databases.yaml", &card, 1, "1 passed, 1 failed"),
        ("native-vs-spirv.yaml", &card, 1, "the build has no CK plugin for gfx1030"),
    ];
    let page = std::fs::read_to_string(repository("docs/verification.md")).unwrap();
    let code = page.split('`').skip(1).step_by(2);
    for command in code.filter(|it| it.starts_with("gfxfarm ") && *it != "gfxfarm run") {
        let known = expected.iter().position(|(part, ..)| command.contains(part));
        let (_, flags, exit, words) =
            expected.remove(known.unwrap_or_else(|| panic!("untried: {command}")));
        let device = "LD_PRELOAD=$PWD/device.so MIOPEN_DEBUG_CONV_GEMM=0";
        let command = command.replace("BUILD", "build.tar");
        assert_has(
            debian.shell(&format!("{device} {command} {flags} 2>&1")).expect(exit).stdout,
            words,
        );
    }
    assert_eq!(expected, []);
}
