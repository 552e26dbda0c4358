//! What the planner knows of a build.

use gfxfarm_jobs::blob::Tree;
use gfxfarm_jobs::inspect::Inventory;
use gfxfarm_jobs::signing::Signature;
use gfxfarm_jobs::wire::BuildManifest;

pub struct Build {
    pub tree: Tree,
    pub inventory: Option<Inventory>,
    pub signature: Option<Signature>,
    pub manifest: Option<BuildManifest>,
}
