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
        assert_eq!(
            list(&text, "").map(|it| (it.names, it.skipped)),
            Ok((vec![key(1)], vec![])),
            "{text}"
        );
    }
    let database = list_file("gfx110060.HIP.fdb.txt.bz2", &find_rows(&[(1, "Gemm")]), "");
    assert_eq!(database.unwrap().names, [key(1)]);
}

#[test]
fn a_pasted_command_is_read_as_it_was_meant() {
    let named = format!("./bin/MIOpenDriver {COMMAND}");
    let broken = |mark: &str| named.replace(" -k", &format!("{mark}-k"));
    let listed = |quote: &str, gap: &str| {
        format!("[{quote}{}{quote}]", named.replace(' ', &format!("{quote}{gap}{quote}")))
    };
    for text in [
        format!("$ {}", broken(" \\\n> ")),
        format!("PS C:\\rocm> {}", broken(" `\n>> ")),
        format!("C:\\rocm>{}", broken(" ^\nMore? ")),
        format!("> > {}", broken(" \\\n> > > ")),
        broken(" \\ > "),
        broken(" `# the sizes` \\\n"),
        broken(" \\\\\n"),
        broken(" 2>errors.txt > out.txt "),
        format!("> {COMMAND}"),
        named.replace('-', "\u{2013}"),
        named.replace('-', "\u{2212}"),
        named.replace("-n ", "\u{2014}batchsize "),
        named.replace("-n ", "--batchsize="),
        named.replace(' ', "\u{a0}"),
        named.replace(' ', "&nbsp;"),
        named.replace(" -c", " \u{200b}-c"),
        named.replace("-c", "\\-\\-in\\_channels"),
        format!("\x1b[1;32m{named}\x1b[0m"),
        format!("- **`{named}`**"),
        format!("|stem|{}|12 ms|", named.replace("./bin/", " ")),
        format!("It fails with \u{201c}{named}\u{201d}."),
        format!("<code>{named}</code>"),
        format!("2026-01-02T03:04:05Z + (cd build; {named}; echo done)"),
        format!("{named} | tail -n 5\nhead -n 5 log"),
        format!("MIOpenDriver: {COMMAND}"),
        format!("$DRIVER {COMMAND}"),
        format!("subprocess.run({})", listed("'", ", ")),
        listed("\"", ","),
        format!("[100%] Built target MIOpenDriver\nMIOpenDriver --version\n{named}"),
        format!("* `{}`", key(1).replace('-', "\u{2011}")),
    ] {
        assert_eq!(list(&text, "").map(|it| it.names), Ok(vec![key(1)]), "{text}");
    }
}

#[test]
fn a_pasted_command_that_cannot_be_read_is_never_changed_or_passed_over() {
    for (text, cause) in [
        ("MIOpenDriver conv -n 1 -H 8\n-c 2 -k 4", "2: `-c 2 -k 4` seems to continue"),
        ("10:00 MIOpenDriver conv -n 1\n10:01 -c 2", "2: `10:01 -c 2` seems to continue"),
        ("* MIOpenDriver conv -n 1\n* -c 2", "2: `* -c 2` seems to continue"),
        ("> MIOpenDriver conv\n> -c 2", "2: `-c 2` seems to continue"),
        ("MIOpenDriver conv -n 12\n8 -c 2", "2: `8 -c 2` seems to continue"),
        ("MIOpenDriver conv -n 1 \\ # batch\n  -c 2", "2: `-c 2` seems to continue"),
        ("[\n\"MIOpenDriver\",\n\"conv\",\n\"-n\",\n\"1\"\n]", "4: `-n` seems to continue"),
        ("MIOpenDriver conv -n 1 > -c 2", "1: `-c` follows `>`"),
        ("| MIOpenDriver conv -n 1 | -c 2 |", "1: `-c` follows `|`"),
        ("10:00 MIOpenDriver conv -n 1 \\\n10:01 -c 2", "1: unknown flag `10:01`"),
        ("MIOpenDriver conv -n 1 -H 1=\n4 -c 2", "1: `--in_h` is `1=`"),
        ("MIOpenDriver conv -n $BATCH", "1: `--batchsize` is `$BATCH`"),
        ("MIOpenDriver conv n 1 c 2", "1: unknown flag `n`"),
        ("MIOpenDriver conv \u{e2}\u{20ac}n 1 \u{e2}\u{20ac}c 2", "1: unknown flag"),
        ("MIOpenDriver -n 1", "1: these flags follow no sub-command"),
        ("MIOpenDriver%20conv%20-n%201", "1: `MIOpenDriver%20conv%20-n%201` names the driver"),
    ] {
        assert_contains(list(text, "").unwrap_err(), &format!("cases.txt:{cause}"));
    }
}

#[test]
fn a_case_that_its_list_repeats_is_listed_once_with_its_count() {
    let logged = |tag: &str| format!("MIOpen(HIP): Command [{tag}] ./bin/MIOpenDriver {COMMAND}\n");
    let text = logged("LogCmdFindConvolution") + &logged("LogCmdConvolution").repeat(10) + &key(2);
    let listing = list(&text, "").unwrap();
    assert_eq!(
        listing.names.iter().map(|it| listing.occurrences_of(it)).collect::<Vec<_>>(),
        [10, 1]
    );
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
        (COMMAND.replace("conv", "convint8"), "runner `miopen` takes int8"),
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
        ("$DRIVER $TYPE -n 2 -c 4 -H 9", "these flags follow no sub-command"),
        ("conv -n -c 4", "`-n` has no value"),
        ("conv -n two", "`--batchsize` is `two`, but must be a whole number"),
        ("conv -n 4294967296", "`--batchsize` is `4294967296`"),
        ("conv -u 0", "`--conv_stride_h` is `0`, but must be at least 1"),
        ("MIOpenDriver conv -n 1 && MIOpenDriver conv -n 2", "the line holds several commands"),
        ("conv -F 8", "`--forw` is `8`"),
        ("conv -c 4 -k 6 -g 4", "4 groups do not divide"),
        ("conv -H 2 \\\n -y 5", "the filter is larger than the padded input"),
        (&key(1).replace("-FP32-F", ""), "the key has `` where a data type should be"),
        (&"conv -n 2 \\\n".repeat(7000), "the command continues past the limit of 64 KiB"),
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
    assert_eq!(list(text, filters), Ok(names.into()));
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
