//! `gfxfarm fetch`: the files that a run sent back.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use gfxfarm_jobs::archive::{self, Limits};
use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::wire::ShardSummary;
use tempfile::TempDir;

use crate::builds::bar;
use crate::exit::{Exit, Failure, Result};
use crate::farm::{Connection, Farm};
use crate::output::{note, say};
use crate::run_name::RunName;

#[derive(clap::Args)]
pub struct Fetch {
    run: RunName,
    /// Where to save them; what is already there is left alone [default: gfxfarm-RUN]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

impl Fetch {
    pub async fn run(self) -> Result {
        self.connection.with(async |farm| self.fetch(farm).await).await
    }

    async fn fetch(&self, farm: &Farm) -> Result {
        let run = &self.run.find(farm).await?;
        let out = self.out.clone().unwrap_or_else(|| format!("gfxfarm-{run}").into());
        let shards = farm.client.shards(run).await?;
        let outputs = shards.iter().filter_map(|shard| Some((shard.outputs?, place_of(shard))));
        let outputs: Vec<_> = outputs.collect();
        let dumps = Fetch::core_dumps(farm, run).await?;
        if outputs.is_empty() && dumps.is_empty() {
            note(format_args!("Run {run} has no outputs; a suite names them in `outputs`"));
        }
        for (digest, place) in outputs {
            save(farm, digest, &out.join(place), unpack).await?;
        }
        for digest in dumps {
            let place = out.join("core-dumps").join(digest.hex());
            save(farm, digest, &place, |file| Ok(file.to_owned())).await?;
        }
        Ok(Exit::Success)
    }

    async fn core_dumps(farm: &Farm, run: &RunId) -> Result<BTreeSet<Digest>> {
        let report = farm.client.report(run).await?;
        let mut dumps = BTreeSet::new();
        for case in report.cases.iter()? {
            let attempts = case?.attempts.into_iter();
            let faults = attempts.filter(|it| it.fault.is_some_and(|it| it.implicates_device()));
            for reference in faults.filter_map(|attempt| attempt.evidence) {
                dumps.extend(farm.client.evidence(reference).await?.core_dump);
            }
        }
        Ok(dumps)
    }
}

/// `tuning-on-gfx1201-linux/shard-3`.
fn place_of(shard: &ShardSummary) -> PathBuf {
    let words = shard.name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    Path::new(&words.join("-")).join(format!("shard-{}", shard.number))
}

/// `place` appears whole or not at all.
async fn save(
    farm: &Farm,
    digest: Digest,
    place: &Path,
    prepare: fn(&Path) -> Result<PathBuf>,
) -> Result<()> {
    if !place.exists() {
        let parent = place.parent().unwrap_or(place);
        let staging = fs::create_dir_all(parent).and_then(|()| TempDir::new_in(parent));
        let staging = staging.map_err(Failure::writing(parent))?;
        let file = staging.path().join("blob");
        let bar = bar("Downloading", &place.to_string_lossy(), None);
        farm.client.download_file(digest, &file, |bytes| bar.set_position(bytes)).await?;
        fs::rename(prepare(&file)?, place).map_err(Failure::writing(place))?;
    }
    say(place.display())
}

fn unpack(file: &Path) -> Result<PathBuf> {
    let tree = file.with_extension("tree");
    archive::unpack(File::open(file)?, &tree, &mut Limits::default())
        .map_err(Failure::operating)?;
    Ok(tree)
}
