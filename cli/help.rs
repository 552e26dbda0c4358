//! Groups the commands of `gfxfarm --help` by task, which clap cannot do by itself.

use std::fmt::Write;

const GROUPS: [(&str, &str); 8] = [
    ("Run tests", "run check submit status retry cancel"),
    ("Read the results", "report logs repro fetch"),
    (
        "Follow builds, and find what broke",
        "publish channels schedule gate matrix compare history bisect",
    ),
    ("Look at a machine, a build, a log or a database", "doctor inspect triage db"),
    ("Serve a farm", "controller agent token devices usage audit"),
    ("Keep its data", "backup restore prune pin unpin"),
    ("Lend and borrow machines", "key publish-agent invite join"),
    ("Learn more", "manual"),
];
const NAME_WIDTH: usize = 15;

pub fn grouped(command: clap::Command) -> clap::Command {
    let (heading, literal) =
        (*command.get_styles().get_header(), *command.get_styles().get_literal());
    let mut text = String::new();
    for (title, names) in GROUPS {
        let _ = writeln!(text, "{heading}{title}:{heading:#}");
        for each in names.split(' ').filter_map(|name| command.find_subcommand(name)) {
            let (name, about) = (each.get_name(), each.get_about().cloned().unwrap_or_default());
            let _ = writeln!(text, "  {literal}{name:NAME_WIDTH$}{literal:#}{about}");
        }
        text.push('\n');
    }
    command.help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{text}{heading}Options:{heading:#}\n{{options}}{{after-help}}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_command_is_in_one_group() {
        let command = crate::command();
        let mut all = Vec::from_iter(command.get_subcommands().map(|it| it.get_name()));
        let mut grouped =
            Vec::from_iter(super::GROUPS.iter().flat_map(|(_, names)| names.split(' ')));
        all.sort();
        grouped.sort();
        assert_eq!(all, grouped);
    }
}
