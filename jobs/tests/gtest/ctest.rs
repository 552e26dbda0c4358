//! ctest files in the form that ROCm's libraries install.

use std::fs;

use gfxfarm_jobs::suite::Command;

use crate::support::Suite;

const INSTALLED: &str = r#"
# One entry for each category and architecture.
add_test(quick_suite "../tests" --gtest_filter=Smoke/*-*Driver*)
set_tests_properties(quick_suite PROPERTIES LABELS "quick;smoke" TIMEOUT 600 ENVIRONMENT "A=1;B=x=y")
ADD_TEST([=[quick_gfx120X_suite]=] "../tests" #[[ no
  softmax ]] "--gtest_filter=Smoke/*-*Driver*:*Softmax*" "a \"b\"" c;d ${CMAKE_CURRENT_LIST_DIR})
set_tests_properties([=[quick_gfx120X_suite]=] PROPERTIES LABELS "quick;ex_gpu_gfx120X")
subdirs("absent")
if(EXISTS "absent.cmake")
  include("absent.cmake")
else()
  add_test(other "../tests")
  set_tests_properties(other PROPERTIES LABELS "ffm-quick")
endif()
"#;

fn commands(script: &str, category: &str, arch: &str) -> Result<Vec<Command>, String> {
    let mut suite = Suite::new(&format!("ctest: MIOpen, category: {category}"));
    suite.context.device.arch = arch.into();
    let work = &suite.context.work;
    fs::create_dir(work.join("MIOpen")).unwrap();
    fs::write(work.join("MIOpen/CTestTestfile.cmake"), script).unwrap();
    fs::write(work.join("tests"), "").unwrap();
    Ok(suite.queries()?.into_iter().map(|query| query.command).collect())
}

#[test]
fn an_architecture_gets_its_own_entry_and_the_others_the_general_one() {
    for script in [INSTALLED.into(), format!("\u{feff}{}", INSTALLED.replace('\n', "\r\n"))] {
        let [general] = commands(&script, "quick", "gfx942").unwrap().try_into().unwrap();
        assert_eq!(general.args, ["--gtest_filter=Smoke/*-*Driver*", "--gtest_list_tests"]);
        assert_eq!(general.env["B"].as_deref(), Some("x=y"));
        assert_eq!(general.program, general.cwd.unwrap().join("../tests"));

        let [own] = commands(&script, "quick", "gfx1201").unwrap().try_into().unwrap();
        let dir = own.cwd.as_ref().unwrap().to_str().unwrap();
        let filter = "--gtest_filter=Smoke/*-*Driver*:*Softmax*";
        assert_eq!(own.args, ["a \"b\"", "c", "d", dir, filter, "--gtest_list_tests"]);
    }
}

#[test]
fn a_category_that_would_run_nothing_is_an_error() {
    let error = commands(INSTALLED, "quik", "gfx942").unwrap_err();
    assert!(error.ends_with("`quik`; there are: ffm-quick, quick, smoke"), "{error}");
    let error = commands(INSTALLED, "smoke", "gfx1201").unwrap_err();
    assert!(error.ends_with("for gfx1201 with the labels [smoke, ex_gpu_gfx120X]"), "{error}");
}

#[test]
fn what_is_not_understood_is_refused_and_never_passed_over() {
    let labelled =
        |rest| format!("add_test(a ../tests)\nset_tests_properties(a PROPERTIES LABELS q {rest})");
    for (script, why) in [
        ("\n\nforeach(x a b)".into(), "CTestTestfile.cmake:3: this use of `foreach`"),
        ("add_test(a \"b)".into(), "CTestTestfile.cmake:1: this is no complete call"),
        ("add_test(a ${ROOT}/b)".into(), "`${ROOT}` is not set"),
        ("if(WIN32)\nendif()".into(), "only condition"),
        ("if(EXISTS x)".into(), "no `endif`"),
        ("subdirs(.)".into(), "limited to 32 levels"),
        (format!("set(x a)\n{}", "set(x ${x}${x})\n".repeat(40)), "over 4 MiB"),
        (labelled("WILL_FAIL TRUE"), "WILL_FAIL"),
        (labelled("").replace("../tests", "../gone"), "gone does not exist"),
    ] {
        let error = commands(&script, "q", "gfx942").unwrap_err();
        assert!(error.contains(why), "{error}");
    }
}
