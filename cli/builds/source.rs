//! One `--build`: a directory, an archive, a URL, or the name of a build that the farm has.

use std::fmt;
use std::path::{Path, PathBuf};

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::ChannelName;
use reqwest::Url;

use crate::exit::{Failure, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Directory(PathBuf),
    /// With the digest that it must have.
    Archive(PathBuf, Option<Digest>),
    Url(Url, Option<Digest>),
    /// `CHANNEL@VERSION` or a digest.
    Named(String),
}

impl Source {
    /// A relative path starts from `base`.
    pub fn find(text: &str, base: &Path) -> Result<Source> {
        let refuse = |why: &dyn fmt::Display| Failure::input(format_args!("a build: {why}"));
        let (place, digest) = match text.rsplit_once("#sha256=") {
            Some((place, hex)) => (place, Some(hex.parse().map_err(|why| refuse(&why))?)),
            None => (text, None),
        };
        if place.is_empty() {
            return Err(refuse(&"its name is empty"));
        }
        if place.contains("://") {
            let url = Url::parse(place).map_err(|why| refuse(&why))?;
            return match (url.scheme(), url.fragment()) {
                ("http" | "https", None) => Ok(Source::Url(url, digest)),
                // A digest in another spelling must not go unchecked in silence.
                (_, Some(_)) => Err(refuse(&"only `#sha256=HEX` may follow a URL")),
                (scheme, _) => Err(refuse(&format_args!("use http or https, not {scheme}"))),
            };
        }
        let path = base.join(place);
        let is_versioned =
            text.split_once('@').is_some_and(|(it, _)| it.parse::<ChannelName>().is_ok());
        if !path.exists() && digest.is_none() && (is_versioned || text.parse::<Digest>().is_ok()) {
            return Ok(Source::Named(text.to_owned()));
        }
        let metadata = path.metadata().map_err(Failure::reading(&path));
        match (metadata.map_err(|failure| failure.about("the build"))?, digest) {
            (file, _) if file.is_file() => Ok(Source::Archive(path, digest)),
            (directory, None) if directory.is_dir() => Ok(Source::Directory(path)),
            (_, None) => Err(refuse(&format_args!("{place} is neither a file nor a directory"))),
            (_, Some(_)) => Err(refuse(&format_args!("{place} is no archive, so has no digest"))),
        }
    }
}

/// Leaves out a URL's password and query, which may be secret.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Source::Directory(path) | Source::Archive(path, _) => path.display().fmt(f),
            Source::Named(name) => name.fmt(f),
            Source::Url(url, _) => {
                write!(f, "{}{}", url.origin().ascii_serialization(), url.path())
            }
        }
    }
}
