//! What `--gtest_list_tests` prints, among whatever else a program has to say.

use gfxfarm_jobs::suite::Listing;

use crate::support::Suite;

fn parse(settings: &str, output: impl AsRef<[u8]>) -> Result<Listing, String> {
    let query = Suite::new(&format!("program: t, {settings}")).queries().unwrap().remove(0);
    (query.parse)(&mut output.as_ref()).map_err(|error| error.to_string())
}

#[test]
fn parameters_and_banners_are_not_taken_for_tests() {
    let output = "Running main() from gtest_main.cc\nFound 2 devices.\n  gfx1100\nLoading...\n  x\n\
                  Ready.\n  using device 0\n\
                  A/B.\n  C/0  # GetParam() = 0.\n  C/1  # GetParam() = \"  # GetParam() = x.\"\n\
                  warning: slow disk\n  C/2\n\
                  T/unsigned int.  # TypeParam = std::map<int, float>.\n  Works\n\
                  My files.\n  a b.txt\n\
                  Leaks found:\n  12 bytes\nDone.\n";
    let names = ["A/B.C/0", "A/B.C/1", "A/B.C/2", "T/unsigned int.Works", "My files.a b.txt"];
    assert_eq!(parse("", output).unwrap().names, names);
    assert_eq!(parse("", output.replace('\n', "\r\n")).unwrap().names, names);
    assert_eq!(parse("", "\u{feff}A.\n  B").unwrap().names, ["A.B"]);
    assert_eq!(parse("", b"\xff\nA.\n  B  # GetParam() = \xff\n").unwrap().names, ["A.B"]);
}

#[test]
fn disabled_tests_are_skipped_unless_the_job_asks_for_them() {
    let output = "A.\n  DISABLED_x\n  NOT_DISABLED_y\nDISABLED_B.\n  x\nP/DISABLED_C.\n  x/0\n\
                  D.\n  x/DISABLED_y\n";
    let listing = parse("", output).unwrap();
    assert_eq!((listing.names, listing.skipped.len()), (vec!["A.NOT_DISABLED_y".into()], 4));
    assert_eq!(parse("args: [--gtest_also_run_disabled_tests]", output).unwrap().names.len(), 5);
}

#[test]
fn namesakes_keep_their_places_under_names_of_their_own() {
    let names = parse("", "A.\n  x\n  y\n  x\n  x\n").unwrap().names;
    assert_eq!(names, ["A.x", "A.y", "A.x # 2", "A.x # 3"]);
}

#[test]
fn help_and_names_that_cannot_be_run_are_errors() {
    let help = "This program contains tests written using Google Test. You can use the\n";
    assert!(parse("", help).unwrap_err().contains("does not know a `--gtest_` flag"));
    for name in [b"a\xff".as_slice(), b"a\x1b[2J", b"a # 2", &[b'a'; 5000]] {
        let error = parse("", [b"A.\n  ok\n  ", name].concat()).unwrap_err();
        assert!(error.starts_with("cannot run the test `A.a") && error.len() < 400, "{error}");
    }
}
