//! ctest files in the form that ROCm's libraries install.

use std::fs;

use gfxfarm_jobs::suite::{Command, Exit, ListError};

use crate::support::{Suite, listing_of};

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

fn suite_of(script: &str, category: &str) -> Suite {
    let suite = Suite::new(&format!("ctest: MIOpen, category: {category}"));
    let work = &suite.context.work;
    fs::create_dir(work.join("MIOpen")).unwrap();
    fs::write(work.join("MIOpen/CTestTestfile.cmake"), script).unwrap();
    fs::write(work.join("tests"), "").unwrap();
    suite
}

/// Those that list the cases.
fn commands(script: &str, category: &str, arch: &str) -> Result<Vec<Command>, ListError> {
    let (mut suite, mut asked) = (suite_of(script, category), Vec::new());
    suite.context.device.arch = arch.into();
    suite.list_with(|command| {
        asked.push(command.clone());
        ("Smoke/Conv.\n  A\n".into(), Exit::SUCCESS)
    })?;
    Ok(asked)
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
    let error = commands(INSTALLED, "quik", "gfx942").unwrap_err().to_string();
    assert!(error.ends_with("`quik`; there are: ffm-quick, quick, smoke"), "{error}");
    let error = commands(INSTALLED, "smoke", "gfx1201").unwrap_err().to_string();
    assert!(error.ends_with("for gfx1201 with the labels [smoke, ex_gpu_gfx120X]"), "{error}");
}

#[test]
fn what_is_not_understood_is_neither_passed_over_nor_held_against_the_build() {
    for (script, why) in [
        ("\n\nforeach(x a b)".into(), "CTestTestfile.cmake:3: this use of `foreach`"),
        ("add_test(a \"b)".into(), "CTestTestfile.cmake:1: this is no complete call"),
        ("add_test(a ${ROOT}/b)".into(), "`${ROOT}` is not set"),
        ("if(WIN32)\nendif()".into(), "only condition"),
        ("if(EXISTS x)".into(), "no `endif`"),
        ("subdirs(.)".into(), "limited to 32 levels"),
        (format!("set(x a)\n{}", "set(x ${x}${x})\n".repeat(40)), "over 4 MiB"),
    ] {
        let error = commands(&script, "q", "gfx942").unwrap_err();
        assert!(matches!(&error, ListError::Unsupported(it) if it.contains(why)), "{error}");
    }
}

#[test]
fn thousands_of_discovered_tests_are_listed_without_starting_their_program() {
    let entry = |n| {
        format!(
            "add_test(S.T{n} ../tests --gtest_filter=S.T{n} --gtest_also_run_disabled_tests)\n\
             set_tests_properties(S.T{n} PROPERTIES LABELS q)\n"
        )
    };
    let suite = suite_of(&String::from_iter((0..5000).map(entry)), "q");
    let listing = suite.list_with(|command| panic!("{command:?}")).unwrap();
    assert_eq!((listing.names.len(), &*listing.names[4999]), (5000, "S.T4999"));
    let [launch] = &suite.launches(&listing, [77])[..] else { panic!() };
    assert!(launch.commands[0].args.contains(&"--gtest_filter=S.T77".into()));
}

const TWO: &str = "add_test(a ../tests --gtest_filter=A.*)\nadd_test(b ../tests --gtest_filter=B.*)
    set_tests_properties(a b PROPERTIES LABELS q)";

#[test]
fn a_listing_of_the_first_release_still_runs_but_no_name_outside_its_entrys_filter() {
    let suite = suite_of(TWO, "q");
    let launches = suite.launches(&listing_of(["A.x # a", "B.y # b"]), [1]);
    assert_eq!(launches[0].commands[0].args, ["--gtest_filter=B.*"]);
    let forged = suite.kind.launches(&suite.context, &listing_of(["B.y # a"]), &[0]);
    assert_eq!(forged.err().unwrap().0, "ctest entry a has no case B.y # a");
}

#[test]
fn an_entry_that_cannot_be_listed_is_one_case_beside_the_others() {
    let listing = suite_of(TWO, "q").list_with(|command| match command.args[0].contains("A.") {
        true => ("no such library".into(), Exit::Code(127)),
        false => ("B.\n  y\n".into(), Exit::SUCCESS),
    });
    assert_eq!(listing.unwrap().names, ["a", "B.y"]);
}
