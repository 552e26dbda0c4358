//! Works out which AMD GPUs the inherited `ROCR_VISIBLE_DEVICES` and similar variables leave
//! visible.

pub use gfxfarm_jobs::device::PIN_VARIABLES;

pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Takes each GPU's UUID in ROCr's order, and gives the positions of the visible ones.
pub fn positions(uuids: &[Option<String>], variable: Lookup<'_>) -> Vec<usize> {
    let lists = [variable(PIN_VARIABLES[0]), PIN_VARIABLES[1..].iter().find_map(|it| variable(it))];
    lists.iter().flatten().fold((0..uuids.len()).collect(), |offered: Vec<usize>, list| {
        let mut chosen = Vec::new();
        // As in the runtimes, the list ends at its first bad entry.
        for position in list.split(',').map_while(|entry| find(entry.trim(), &offered, uuids)) {
            if !chosen.contains(&position) {
                chosen.push(position);
            }
        }
        chosen
    })
}

fn find(entry: &str, offered: &[usize], uuids: &[Option<String>]) -> Option<usize> {
    if let Ok(index) = entry.parse::<usize>() {
        return offered.get(index).copied();
    }
    let prefix = format!("GPU-{}", entry.to_lowercase().strip_prefix("gpu-")?);
    let is_named =
        |position: &usize| uuids[*position].as_ref().is_some_and(|it| it.starts_with(&prefix));
    let mut named = offered.iter().copied().filter(is_named);
    named.next().filter(|_| named.next().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn visible(variables: &[(&str, &str)]) -> Vec<usize> {
        let uuids = [Some("GPU-ab01".to_owned()), Some("GPU-ab02".to_owned()), None];
        positions(&uuids, &|name| {
            variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned())
        })
    }

    #[test]
    fn a_list_names_indices_or_unique_prefixes_and_ends_at_a_bad_entry() {
        assert_eq!(visible(&[]), [0, 1, 2]);
        for (list, expected) in [
            ("", &[][..]),
            ("2,0", &[2, 0]),
            ("GPU-AB02", &[1]),
            ("GPU-ab", &[]),
            ("0,7,1", &[0]),
            ("GPU-XX,1", &[]),
        ] {
            assert_eq!(visible(&[("ROCR_VISIBLE_DEVICES", list)]), expected, "{list}");
        }
    }

    #[test]
    fn hip_counts_within_what_rocr_has_left() {
        assert_eq!(visible(&[("ROCR_VISIBLE_DEVICES", "1,2"), ("HIP_VISIBLE_DEVICES", "1")]), [2]);
        assert!(
            visible(&[("ROCR_VISIBLE_DEVICES", "1"), ("CUDA_VISIBLE_DEVICES", "1")]).is_empty()
        );
        assert_eq!(visible(&[("HIP_VISIBLE_DEVICES", "0"), ("CUDA_VISIBLE_DEVICES", "1")]), [0]);
    }
}
