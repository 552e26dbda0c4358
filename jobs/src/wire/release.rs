//! The agent's own program, as an operator publishes it for volunteers.

use std::fmt;
use std::str::FromStr;

use object::{Architecture, BinaryFormat, Object};
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::blob::{Blob, Digest};
use crate::signing::{PublicKey, SecretKey, Signature, SigningError, Subject};

const MAX_VERSION_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, DeserializeFromStr, SerializeDisplay)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = String))]
pub struct AgentVersion(semver::Version);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct AgentRelease {
    pub version: AgentVersion,
    /// Such as `linux-x86_64`.
    pub platform: String,
    pub program: Blob,
    pub signature: Signature,
}

impl FromStr for AgentVersion {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<AgentVersion, Self::Err> {
        let version = text.parse().ok().filter(|_| text.len() <= MAX_VERSION_BYTES);
        version.map(AgentVersion).ok_or("a version is such as 1.2.3")
    }
}

impl fmt::Display for AgentVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl AgentVersion {
    /// It is in the program's file too, so that one for any platform can be told without running it.
    pub fn own() -> AgentVersion {
        static MARK: &str = concat!("gfxfarm-agent version ", env!("CARGO_PKG_VERSION"), "\0");
        let text = std::hint::black_box(MARK).trim_end_matches('\0').rsplit(' ').next();
        text.and_then(|it| it.parse().ok()).expect("Cargo has checked the version")
    }
}

impl AgentRelease {
    pub fn own_platform() -> String {
        format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH)
    }

    /// Takes the version and the platform from the program itself.
    pub fn sign(program: &[u8], key: &SecretKey) -> Result<AgentRelease, String> {
        let file =
            object::File::parse(program).map_err(|why| format!("it is not a program: {why}"))?;
        let platform = match (file.format(), file.architecture()) {
            (BinaryFormat::Elf, Architecture::X86_64) => "linux-x86_64",
            (BinaryFormat::Elf, Architecture::Aarch64) => "linux-aarch64",
            (BinaryFormat::Pe, Architecture::X86_64) => "windows-x86_64",
            _ => return Err("it is for no platform that agents run on".into()),
        };
        let mark =
            Regex::new(r"gfxfarm-agent version ([0-9][0-9A-Za-z.+-]*)\x00").expect("it is valid");
        let version =
            mark.captures(program).and_then(|it| str::from_utf8(&it[1]).ok()?.parse().ok());
        let version: AgentVersion =
            version.ok_or("it is not a gfxfarm-agent that can be updated")?;
        let program = Blob { digest: Digest::of(program), size: program.len() as u64 };
        let signature = key.sign(Subject::Agent { version: &version.0, platform, program });
        let signature = signature.map_err(|why| why.to_string())?;
        Ok(AgentRelease { version, platform: platform.into(), program, signature })
    }

    pub fn verify(&self, key: &PublicKey) -> Result<(), SigningError> {
        let AgentRelease { version: AgentVersion(version), platform, program, signature } = self;
        key.verify(Subject::Agent { version, platform, program: *program }, Some(signature))
    }

    pub fn newest<'a>(all: &'a [AgentRelease], platform: &str) -> Option<&'a AgentRelease> {
        all.iter().filter(|it| it.platform.starts_with(platform)).max_by_key(|it| &it.version)
    }
}
