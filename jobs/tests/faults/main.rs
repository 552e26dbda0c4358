//! Labelling lines and logs.

use std::io::{self, BufReader, Read};

use gfxfarm_jobs::fault::{Fault, Signatures, is_full_reset, pci_address, triage};

const HANG: &str = "amdgpu 0000:03:00.0: MES failed to respond to msg=REMOVE_QUEUE";
const RESET: &str = "amdgpu 0000:03:00.0: GPU reset begin!";

fn site(table: &str) -> Result<Signatures, String> {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("site.yaml");
    std::fs::write(&path, table).unwrap();
    Signatures::with_file(path).map_err(|error| error.to_string())
}

#[test]
fn every_form_of_message_gets_its_label() {
    let signatures = Signatures::builtin();
    let mut wrong = Vec::new();
    for group in include_str!("lines.txt").split("\n= ").skip(1) {
        let mut lines = group.lines().filter(|line| !line.is_empty());
        let label = lines.next().filter(|&label| label != "benign");
        for line in lines {
            let found = signatures.classify(line).map(|fault| fault.to_string());
            if found.as_deref() != label {
                wrong.push(format!("{found:?}, not {label:?}: {line}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
#[ignore = "needs ../shared/data/faults.jsonl"]
fn public_excerpts_get_their_labels_and_no_benign_one_blames_a_device() {
    #[derive(serde::Deserialize)]
    struct Excerpt {
        id: String,
        text: String,
        label: Fault,
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/data/faults.jsonl");
    let excerpts = std::fs::read_to_string(path).unwrap();
    let (mut right, total) = (0, excerpts.lines().count());
    for line in excerpts.lines() {
        let Excerpt { id, text, label } = serde_json::from_str(line).unwrap();
        let found = triage(&Signatures::builtin(), text.as_bytes()).unwrap().fault;
        assert!(label != Fault::Benign || !found.implicates_device(), "{id} blames a device");
        if found == label {
            right += 1;
        } else {
            println!("{id}: {found}, not {label}");
        }
    }
    println!("{right} of {total} labelled right");
    assert!(total > 0 && right * 100 >= total * 95);
}

#[test]
fn a_site_adds_signatures_and_declares_lines_harmless() {
    let table = "\u{feff}# ours\r\ngpu_hang: ['fan stall']\r\n\r\nbenign:\r\n  - 'Source: +5'\r\n\
                 gpu_hang: ['pump stall']\r\n";
    let signatures = site(table).unwrap();
    assert_eq!(signatures.classify("fan stall"), Some(Fault::GpuHang));
    assert_eq!(signatures.classify("pump stall"), Some(Fault::GpuHang));
    assert_eq!(signatures.classify("GPU reset begin!. Source:  5"), None);
    assert_eq!(signatures.classify("GPU reset begin!. Source:  3"), Some(Fault::GpuReset));
    assert_eq!(site("crash: [0xDEAD]").unwrap().classify("0xDEAD"), Some(Fault::Crash));
    assert_eq!(site("# nothing yet\n").unwrap().classify(HANG), Some(Fault::GpuHang));
}

#[test]
fn a_bad_site_table_is_refused_with_its_file_line_and_cause() {
    for (table, cause, place) in [
        ("crash: [x]\ngpu_hung: [y]\n", "`gpu_hung` is not a fault label", "line 2"),
        ("crash:\n  - x\n  - 'a('\n", "unclosed group", "line 3"),
        ("benign:\n  - 'x|'\n", "matches even an empty line", "line 2"),
        ("sequences:\n  - {label: crash, lines: [x], within: 3}\n", "two patterns or more", ""),
        ("sequences:\n  - {label: crash, lines: [x, y]}\n", "missing field `within`", "line 2"),
        (
            "sequences:\n  - {label: crash, lines: [x, 'a('], within: 3}\n",
            "unclosed group",
            "line 2",
        ),
        (
            "sequences:\n  - {label: crash, lines: [x, y], within: 3, untill: z}\n",
            "unknown field",
            "line 2",
        ),
        (&"#".repeat(100_000), "at most 64 KiB", ""),
    ] {
        let error = site(table).unwrap_err();
        assert!([cause, place, "site.yaml"].iter().all(|part| error.contains(part)), "{error}");
    }
}

#[test]
fn a_hung_task_is_a_gpu_hang_only_if_it_waits_for_the_gpu() {
    const BLOCKED: &str = "INFO: task kworker/1:2:77 blocked for more than 122 seconds.";
    const WORK: &str = "Workqueue: events amdgpu_tlb_fence_work [amdgpu]";
    const FENCE: &str = " dma_fence_wait_timeout+0x10/0x20";
    const AMDGPU: &str = " amdgpu_vm_fini+0x10/0x20 [amdgpu]";
    const NFS: &str = " nfs_wait_on_request+0x10/0x20 [nfs]";
    for (lines, fault) in [
        (&[BLOCKED, "      Not tainted 6.8.0 #1", WORK][..], Fault::GpuHang),
        (&[BLOCKED, "Call Trace:", " <TASK>", FENCE, AMDGPU], Fault::GpuHang),
        (&[BLOCKED, NFS, " </TASK>", BLOCKED, WORK], Fault::GpuHang),
        (&[BLOCKED, FENCE, " amdgpu_vm_fini+0x10/0x20"], Fault::GpuHang),
        (&[BLOCKED, " amd_sched_entity_push_job+0x10/0x20"], Fault::GpuHang),
        (&[BLOCKED, NFS, AMDGPU], Fault::Benign),
        (&[BLOCKED, NFS, " ? amdgpu_tlb_fence_work+0x10/0x20 [amdgpu]"], Fault::Benign),
        (&[BLOCKED, " ? dma_fence_wait_timeout+0x10/0x20", NFS, AMDGPU], Fault::Benign),
        (&[BLOCKED, FENCE, " intel_atomic_commit+0x10/0x20 [i915]"], Fault::Benign),
        (&[BLOCKED, FENCE, BLOCKED, NFS, AMDGPU], Fault::Benign),
        (&[BLOCKED, NFS, " </TASK>", WORK], Fault::Benign),
        (&[BLOCKED, NFS, "WARNING: CPU: 1 PID: 77 at kernel/workqueue.c:1", WORK], Fault::Benign),
        (&[WORK, FENCE, AMDGPU, BLOCKED], Fault::Benign),
    ] {
        for prefix in ["", "[  100.000001] ", "Jan 02 03:04:05 host kernel: "] {
            let log: String = lines.iter().map(|line| format!("{prefix}{line}\n")).collect();
            assert_eq!(
                triage(&Signatures::builtin(), log.as_bytes()).unwrap().fault,
                fault,
                "{log}"
            );
        }
    }
}

#[test]
fn a_windows_live_kernel_event_is_judged_by_its_code() {
    for (code, fault) in [("141", Fault::GpuHang), ("144", Fault::Benign)] {
        let log = format!("Problem Event Name:\tLiveKernelEvent\r\nCode:\t{code}\r\n");
        assert_eq!(triage(&Signatures::builtin(), log.as_bytes()).unwrap().fault, fault);
    }
}

#[test]
fn a_sites_sequence_labels_its_last_line_if_that_comes_in_time() {
    let table = "sequences: [{label: gpu_hang, lines: [fan, stall], until: calm, within: 2}]\n\
                 benign: ['task backup:']";
    let signatures = site(table).unwrap();
    let lines = |log: &str| -> Vec<u64> {
        let found = triage(&signatures, log.as_bytes()).unwrap();
        found.evidence.iter().map(|seen| seen.line).collect()
    };
    assert_eq!(lines("stall\nfan\n\nstall\nstall\n"), [4]);
    assert!(lines("fan\n\n\nstall\n").is_empty());
    assert!(lines("fan\ncalm\nstall\n").is_empty());
    let excused = "task backup:7 blocked for more than 122 seconds.\n amdgpu_tlb_fence_work+0x1";
    assert!(lines(excused).is_empty());
}

#[test]
fn a_log_is_named_after_its_foremost_fault() {
    let log = format!("starting\r\n{RESET}\r\n{HANG}");
    let found = triage(&Signatures::builtin(), log.as_bytes()).unwrap();
    let expected = serde_json::json!({"fault": "gpu_hang", "evidence": [
        {"fault": "gpu_hang", "line": 3, "text": HANG},
        {"fault": "gpu_reset", "line": 2, "text": RESET},
    ]});
    assert_eq!(serde_json::to_value(found).unwrap(), expected);
    assert_eq!(triage(&Signatures::builtin(), io::empty()).unwrap().fault, Fault::Benign);
}

#[test]
fn a_flood_of_one_fault_does_not_crowd_out_another() {
    let log = format!("{RESET}\n").repeat(1000) + HANG;
    let found = triage(&Signatures::builtin(), log.as_bytes()).unwrap();
    let lines: Vec<u64> = found.evidence.iter().map(|seen| seen.line).collect();
    assert_eq!(lines, [1001, 1, 2, 3, 4, 5]);
}

#[test]
fn a_message_is_found_once_wherever_it_lies_in_a_long_line_of_junk() {
    for offset in (3400..4200).step_by(20) {
        let junk = |bytes| io::repeat(0xff).take(bytes);
        let log = BufReader::new(junk(offset).chain(HANG.as_bytes()).chain(junk(10_000)));
        let found = triage(&Signatures::builtin(), log).unwrap();
        assert_eq!((found.fault, found.evidence.len()), (Fault::GpuHang, 1), "at {offset}");
    }
}

#[test]
fn a_log_saved_by_powershell_reads_the_same() {
    let text = format!("\u{feff}starting\r\n{HANG}\r\n");
    let log: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(triage(&Signatures::builtin(), &*log).unwrap().evidence[0].text, HANG);
}

#[test]
fn a_pci_address_has_one_spelling() {
    for (line, address) in [
        ("2026-01-02T03:04:05.6 host kernel: amdgpu 0000:C3:00.1: text", Some("0000:c3:00.1")),
        (" DEVICE=+pci:10000:e1:00.0", Some("10000:e1:00.0")),
        ("GPU 00000000:65:00.0: text", Some("0000:65:00.0")),
        ("NVRM: Xid (PCI:0000:0b:00): 31, pid=1", Some("0000:0b:00.0")),
        ("NVRM: Xid (0000:0b:00): 13, text", Some("0000:0b:00.0")),
        ("12:03:00.5 amdgpu: qcm fence wait loop timeout expired", None),
    ] {
        assert_eq!(pci_address(line).as_deref(), address, "{line}");
    }
}

#[test]
fn only_the_start_of_a_whole_device_reset_is_a_full_reset() {
    assert!(is_full_reset(RESET));
    assert!(is_full_reset("amdgpu 0000:03:00.0: amdgpu: MODE1 reset"));
    assert!(!is_full_reset("amdgpu 0000:03:00.0: Starting comp_1.1.0 ring reset"));
    assert!(!is_full_reset("amdgpu: MES might be in unrecoverable state, issue a GPU reset"));
    assert!(!is_full_reset("amdgpu 0000:03:00.0: GPU reset(1) succeeded!"));
}
