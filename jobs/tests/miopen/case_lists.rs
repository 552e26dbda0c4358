//! Reading a `conv` suite's cases, and choosing among them.

use gfxfarm_jobs::suite::{Listing, conv};

use crate::fixtures::{find_rows, key};
use crate::support::{Bench, assert_contains, conv_suite, refused_key};

const COMMAND: &str = "conv -n 2 -c 1 -H 9 -W 7 -k 4 -y 3 -x 3 -p 1 -q 1 -F 1";

fn list_file(name: &str, text: &str, settings: &str) -> Result<Listing, String> {
    let bench = Bench::new();
    bench.write(name, text);
    bench.list(&*conv_suite(&format!("{{runner: builtin, cases: {name}, {settings}}}")))
}

fn list(text: &str, settings: &str) -> Result<Listing, String> {
    list_file("cases.txt", text, settings)
}

fn names(text: &str, settings: &str) -> Vec<String> {
    list(text, settings).unwrap().names
}

#[test]
fn every_way_to_write_a_convolution_gives_the_same_case() {
    for text in [
        COMMAND.to_owned(),
        format!("\u{feff}# A model\r\n\r\n\t./bin/MIOpenDriver  {COMMAND} -t 1 # the stem\r\n"),
        format!("# A model\r{COMMAND}\r{COMMAND}\r"),
        format!("MIOpenDriver.exe {COMMAND} -S 84 2>&1 | tee log\n{COMMAND}"),
        format!("Epoch 1\nMIOpen(HIP): Command [LogCmdConvolution] ./bin/MIOpenDriver {COMMAND}"),
        format!("[\n  \"{COMMAND}\",\n]"),
        COMMAND.replace(" -k", " \\\r\n  -k"),
        "conv --batchsize 2 --in_channels 1 --in_h 9 --in_w 7 --out_channels 4 --pad_h 1 \
         --pad_w 1 --forw 1 --conv_stride_d 0"
            .to_owned(),
        key(1),
        format!("[\n  \"{}\",\n]", key(1)),
        find_rows(&[(1, "Gemm")]),
    ] {
        assert_eq!(list(&text, ""), Ok(Listing { names: vec![key(1)], skipped: vec![] }), "{text}");
    }
    let database = list_file("gfx110060.HIP.fdb.txt.bz2", &find_rows(&[(1, "Gemm")]), "");
    assert_eq!(database.unwrap().names, [key(1)]);
}

#[test]
fn a_command_makes_a_case_for_each_direction_named_as_miopen_names_it() {
    assert_eq!(
        names("convbfp16 -n 5 -c 6 -H 14 -W 9 -k 12 -y 3 -x 1 -p 1 -u 2 -g 3", ""),
        [
            "6-14-9-3x1-12-7-9-5-1x0-2x1-1x1-0-NCHW-BF16-F_g3",
            "12-7-9-3x1-6-14-9-5-1x0-2x1-1x1-0-NCHW-BF16-B_g3",
            "12-7-9-3x1-6-14-9-5-1x0-2x1-1x1-0-NCHW-BF16-W_g3",
        ]
    );
    assert_eq!(
        names("convfp16 --spatial_dim 3 --in_d 9 --dilation_d 2 -O NDHWC -F 1", ""),
        ["3-9-32-32-3x3x3-32-5-30-30-100-0x0x0-1x1x1-2x1x1-0-NCDHW-NCDHW-NDHWC-FP16-F"]
    );
}

#[test]
fn what_no_runner_takes_is_skipped_with_its_reason() {
    for (line, reason) in [
        (COMMAND.replace("conv", "convint8"), "the data type INT8"),
        (format!("{COMMAND} -b 1"), "a bias"),
        (format!("{COMMAND} -m trans"), "transposed"),
        (format!("{COMMAND} -I CHWN"), "the layout CHWN"),
        (format!("{COMMAND} --pad_mode same"), "the option `_padSAME`"),
        ("MIOpenDriver bnorm -n 2 -c 4".to_owned(), "not a convolution"),
        (key(2).replace("3x3", "5x5"), "states an output size of 9"),
    ] {
        let listing = list(&format!("{COMMAND}\n{line}"), "").unwrap();
        assert_eq!((listing.names.len(), listing.skipped.len()), (1, 1), "{line}");
        assert_contains(&listing.skipped[0].1, reason);
    }
}

#[test]
fn a_damaged_line_is_refused_with_its_place_and_cause() {
    for (line, cause) in [
        ("conv --batchsiz 2", "unknown flag `--batchsiz`; did you mean `--batchsize`?"),
        ("convfp61 -n 2", "unknown sub-command `convfp61`; did you mean `convfp16`?"),
        ("-n 2 -c 4 -H 9", "these flags follow no sub-command"),
        ("conv -n -c 4", "`-n` has no value"),
        ("conv -n two", "`--batchsize` is `two`, but must be a whole number"),
        ("conv -n 4294967296", "`--batchsize` is `4294967296`"),
        ("conv -u 0", "`--conv_stride_h` is `0`, but must be at least 1"),
        ("MIOpenDriver conv -n 1 && MIOpenDriver conv -n 2", "the line holds several commands"),
        ("conv -F 8", "`--forw` is `8`"),
        ("conv -c 4 -k 6 -g 4", "4 groups do not divide"),
        ("conv -H 2 \\\n -y 5", "the filter is larger than the padded input"),
        (&key(1).replace("-FP32-F", ""), "the key has `` where a data type should be"),
        (&"conv -n 2 \\\n".repeat(7000), "continues past the limit of 64 KiB"),
    ] {
        let refusal = list(&format!("{COMMAND}\n\n{line}\n"), "").unwrap_err();
        assert_contains(refusal, &format!("cases.txt:3: {cause}"));
    }
}

#[test]
fn a_suite_with_nothing_to_run_is_refused() {
    for (text, settings, cause) in [
        ("# nothing\nhello\n", "", "holds no MIOpenDriver command"),
        (COMMAND, "types: [fp16]", "no case that the suite's filters select"),
        ("convint8 -F 1", "", "no case that can run"),
    ] {
        assert_contains(list(text, settings).unwrap_err(), cause);
    }
}

#[test]
fn filters_narrow_together() {
    let text = "conv -c 1\nconvfp16 -c 1\nconvfp16 -c 2\nconvfp16 -c 3\nconvint8 -c 1";
    let filters = "types: [fp16], directions: [forward], include: ['1-*', '2-*'], exclude: ['2-*']";
    let names = vec!["1-32-32-3x3-32-30-30-100-0x0-1x1-1x1-0-NCHW-FP16-F".to_owned()];
    assert_eq!(list(text, filters), Ok(Listing { names, skipped: Vec::new() }));
}

#[test]
fn a_batch_override_renames_cases_and_merges_those_that_become_alike() {
    let text = format!("{COMMAND} -n 128\n{COMMAND} -n 256");
    assert_eq!(names(&text, "").len(), 2);
    assert_eq!(names(&text, "batch: '2'"), [key(1)]);
}

#[test]
fn a_sample_depends_on_the_seed_and_hardly_on_the_rest_of_the_file() {
    let keys: Vec<_> = (1..=200).map(key).collect();
    let sample = names(&keys.join("\n"), "sample: '10'");
    assert_eq!(sample.len(), 10);
    assert_ne!(names(&keys.join("\n"), "sample: '10', seed: '1'"), sample);
    assert_eq!(names(&keys.join("\n"), "sample: '500'"), keys);

    let reversed_and_grown: Vec<_> = (1..=201).rev().map(key).collect();
    let later = names(&reversed_and_grown.join("\n"), "sample: '10'");
    assert!(later.iter().filter(|name| sample.contains(name)).count() >= 9);
}

#[test]
fn a_setting_that_would_do_nothing_is_refused() {
    for (yaml, key) in [
        ("runner: builtin, seed: '1'", "seed"),
        ("runner: builtin, warm: 'true'", "warm"),
        ("runner: builtin, driver: MIOpenDriver", "driver"),
        ("runner: builtin, drill: [{fault: crash, case: '*', attempts: ['0']}]", "drill"),
        ("runner: miopen, drill: [{fault: crash, case: '*'}]", "drill"),
    ] {
        let settings: conv::Settings =
            serde_yaml::from_str(&format!("{{cases: a, {yaml}}}")).unwrap();
        assert_eq!(refused_key(settings.into_parts()), key);
    }
}
