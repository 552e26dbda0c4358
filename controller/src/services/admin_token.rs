//! The token that an operator starts with.

use std::io::Write;
use std::path::Path;

use gfxfarm_jobs::wire::Role;

use crate::error::{Error, Result};
use crate::store::Store;
use crate::system::now;

/// The file comes first: a token that nobody holds would lock the operator out.
pub async fn write_admin_token(store: &Store, state: &Path) -> Result<()> {
    let (secret, path) = (Store::new_secret(), state.join("admin.token"));
    write_secret(&path, &secret).map_err(Error::file(&path))?;
    store.add_token(&secret, Role::Admin.into(), now()).await.map(drop)
}

/// A temporary file is made for its owner alone, and appears whole.
fn write_secret(path: &Path, secret: &str) -> std::io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    writeln!(file, "{secret}")?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}
