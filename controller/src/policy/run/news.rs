//! What a person watching a run should hear of at once.

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::result::CaseIndex;

#[derive(Clone, Debug)]
pub struct News {
    /// The listing and the case whose name goes before the text.
    pub case: Option<(Digest, CaseIndex)>,
    pub text: String,
}
