//! A publisher's signatures on jobs and builds, in minisign's scheme and formats.

use std::fmt;
use std::io::Cursor;
use std::str::FromStr;

use minisign::{KeyPair, SignatureBox};
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::blob::{Blob, Digest, Tree};

/// A signature is kept with its run and sent with every lease; ours take about 300.
const MAX_SIGNATURE_BYTES: usize = 1024;

/// What a publisher vouches for.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// A packed [`JobSource`](crate::job::JobSource): the text, the `--set` values and the files.
    Job(Digest),
    Build(&'a Tree),
    /// That this packed [`Manifest`](crate::archive::manifest::Manifest) describes that build.
    Manifest(Digest, &'a Tree),
    /// A version of the agent's own program.
    Agent {
        version: &'a semver::Version,
        platform: &'a str,
        program: Blob,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum SigningError {
    #[error("this is not a publisher's public key, as `gfxfarm key create` prints one")]
    BadPublicKey,
    #[error("this is not a secret key as `gfxfarm key create` writes one ({0})")]
    BadSecretKey(minisign::PError),
    #[error("cannot make a key or a signature: {0}")]
    Failed(minisign::PError),
    #[error("the {0} is not signed")]
    Unsigned(&'static str),
    #[error("the {what} is signed by {signer}, not by {wanted}")]
    OtherSigner { what: &'static str, signer: PublicKey, wanted: PublicKey },
    #[error("the {0} is not what its publisher signed")]
    Altered(&'static str),
}

/// Written as minisign does, in one word of base 64.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, DeserializeFromStr, SerializeDisplay)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = String))]
pub struct PublicKey(std::sync::Arc<str>);

pub struct SecretKey(KeyPair);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Signature {
    /// Only a claim, until [`PublicKey::verify`] has checked it.
    pub signer: PublicKey,
    minisign: String,
}

impl Subject<'_> {
    fn noun(self) -> &'static str {
        match self {
            Subject::Job(_) => "job",
            Subject::Build(_) => "build",
            Subject::Manifest(..) => "manifest",
            Subject::Agent { .. } => "agent",
        }
    }

    /// The signed text. Its first line keeps a signature on one kind from serving for another.
    fn statement(self) -> String {
        let lines = match self {
            Subject::Job(digest) => format!("{digest}\n"),
            Subject::Build(tree) => {
                tree.archives.iter().map(|it| format!("{} {}\n", it.digest, it.size)).collect()
            }
            Subject::Manifest(digest, tree) => format!("{digest}\n{}\n", tree.digest()),
            Subject::Agent { version, platform, program } => {
                format!("{version}\n{platform}\n{} {}\n", program.digest, program.size)
            }
        };
        format!("gfxfarm {} v1\n{lines}", self.noun())
    }
}

impl PublicKey {
    pub fn verify(
        &self,
        subject: Subject<'_>,
        signature: Option<&Signature>,
    ) -> Result<(), SigningError> {
        let what = subject.noun();
        let Signature { signer, minisign } = signature.ok_or(SigningError::Unsigned(what))?;
        if signer != self {
            let (signer, wanted) = (signer.clone(), self.clone());
            return Err(SigningError::OtherSigner { what, signer, wanted });
        }
        let check = || {
            let key = minisign::PublicKey::from_base64(&self.0)?;
            let (quiet, echo, allow_legacy) = (true, false, false);
            let (signature, text) = (SignatureBox::from_string(minisign)?, subject.statement());
            // The library would panic on a signature of the wrong length.
            if !has_whole_comment_signature(minisign) {
                return Ok(false);
            }
            minisign::verify(&key, &signature, Cursor::new(text), quiet, echo, allow_legacy)
                .map(|()| true)
        };
        let is_sound = minisign.len() <= MAX_SIGNATURE_BYTES && matches!(check(), Ok(true));
        is_sound.then_some(()).ok_or(SigningError::Altered(what))
    }
}

/// The fourth line is 64 bytes in base 64.
fn has_whole_comment_signature(minisign: &str) -> bool {
    minisign.lines().nth(3).is_some_and(|line| line.len() == 88 && line.ends_with("=="))
}

impl FromStr for PublicKey {
    type Err = SigningError;

    /// Also takes the whole of a `.pub` file, whose first line is a comment.
    fn from_str(text: &str) -> Result<PublicKey, SigningError> {
        let word =
            text.trim_start_matches('\u{feff}').split_whitespace().last().unwrap_or_default();
        let key = minisign::PublicKey::from_base64(word).map_err(|_| SigningError::BadPublicKey)?;
        Ok(PublicKey(key.to_base64().into()))
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl SecretKey {
    pub fn generate() -> Result<SecretKey, SigningError> {
        KeyPair::generate_unencrypted_keypair().map(SecretKey).map_err(SigningError::Failed)
    }

    pub fn from_file_text(text: &str) -> Result<SecretKey, SigningError> {
        let sk = minisign::SecretKey::from_unencrypted_box(text.to_owned().into());
        let pair = sk
            .and_then(|sk| minisign::PublicKey::from_secret_key(&sk).map(|pk| KeyPair { pk, sk }));
        pair.map(SecretKey).map_err(SigningError::BadSecretKey)
    }

    pub fn file_text(&self) -> Result<String, SigningError> {
        let text = self.0.sk.to_box(Some("gfxfarm publisher's secret key"));
        text.map(String::from).map_err(SigningError::Failed)
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.pk.to_base64().into())
    }

    pub fn sign(&self, subject: Subject<'_>) -> Result<Signature, SigningError> {
        let (KeyPair { pk, sk }, text) = (&self.0, subject.statement());
        let signature = minisign::sign(Some(pk), sk, text.as_bytes(), None, Some("gfxfarm"));
        let minisign = signature.map_err(SigningError::Failed)?.into_string();
        Ok(Signature { signer: self.public(), minisign })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(contents: &[&str]) -> Tree {
        let blob = |text: &&str| Blob { digest: Digest::of(text.as_bytes()), size: 1 };
        Tree { archives: contents.iter().map(blob).collect() }
    }

    #[test]
    fn a_signature_holds_for_its_own_build_alone() {
        let key = SecretKey::generate().unwrap();
        let signature = key.sign(Subject::Build(&tree(&["a", "b"]))).unwrap();
        let verify = |subject| key.public().verify(subject, Some(&signature));
        let signed = tree(&["a", "b"]);
        let others = [&["a"][..], &["b", "a"], &["a", "b", "c"], &["a", "c"], &[]].map(tree);
        verify(Subject::Build(&signed)).unwrap();
        for other in &others {
            assert!(matches!(verify(Subject::Build(other)), Err(SigningError::Altered("build"))));
        }
    }

    #[test]
    fn a_signed_build_is_not_a_signed_job() {
        let (key, build) = (SecretKey::generate().unwrap(), tree(&["a"]));
        let signature = key.sign(Subject::Build(&build)).unwrap();
        assert!(key.public().verify(Subject::Job(build.digest()), Some(&signature)).is_err());
    }

    #[test]
    fn another_key_cannot_sign_in_the_publishers_name() {
        let [publisher, stranger] = [(); 2].map(|()| SecretKey::generate().unwrap());
        let job = Subject::Job(Digest::of(b"job"));
        let honest = stranger.sign(job).unwrap();
        let forged = Signature { signer: publisher.public(), ..honest.clone() };
        let verify = |signature| publisher.public().verify(job, signature);
        assert!(matches!(verify(Some(&honest)), Err(SigningError::OtherSigner { .. })));
        assert!(matches!(verify(Some(&forged)), Err(SigningError::Altered("job"))));
        assert!(matches!(verify(None), Err(SigningError::Unsigned("job"))));
    }

    #[test]
    fn a_signature_that_is_cut_short_anywhere_is_refused() {
        let (key, job) = (SecretKey::generate().unwrap(), Subject::Job(Digest::of(b"job")));
        let whole = key.sign(job).unwrap();
        for length in 0..whole.minisign.trim_end().len() {
            let cut = Signature { minisign: whole.minisign[..length].into(), ..whole.clone() };
            assert!(key.public().verify(job, Some(&cut)).is_err(), "{length}");
        }
    }

    #[test]
    fn keys_survive_being_saved_on_windows() {
        let key = SecretKey::generate().unwrap();
        let saved = |text: String| format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let secret = SecretKey::from_file_text(&saved(key.file_text().unwrap())).unwrap();
        assert_eq!(secret.public(), key.public());
        let public = saved(format!("{}\n", key.public()));
        assert_eq!(public.parse::<PublicKey>().unwrap(), key.public());
        assert!(key.file_text().unwrap().parse::<PublicKey>().is_err());
    }
}
