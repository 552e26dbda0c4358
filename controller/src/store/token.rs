//! A token, as requests see it and as it is asked for.

use gfxfarm_jobs::id::{AgentName, OwnerName};
use gfxfarm_jobs::wire::Role;

use crate::policy::model::{Caller, Submitter, Time};

#[derive(Clone, Debug)]
pub struct Token {
    pub id: String,
    pub role: Role,
    pub owner: Option<OwnerName>,
    /// The only name that it may poll under.
    pub agent: Option<AgentName>,
}

/// What a new token is for.
pub struct TokenSpec {
    pub role: Role,
    pub owner: Option<OwnerName>,
    pub invited_until: Option<Time>,
    pub expires: Option<Time>,
}

impl Token {
    /// A volunteer's token that names no owner stands for an owner of its own.
    pub fn caller(&self) -> Caller {
        let owner = || self.owner.as_ref().map_or_else(|| self.id.clone(), ToString::to_string);
        Caller { token: self.id.clone(), volunteer: (self.role == Role::Volunteer).then(owner) }
    }

    /// Who holds it, in words.
    pub fn holder(&self) -> String {
        let token = format!("{} token {}", self.role, self.id);
        self.owner.as_ref().map_or(token.clone(), |owner| format!("{owner} ({token})"))
    }

    pub fn submitter(&self) -> Submitter {
        match self.role {
            Role::Change => Submitter::Untrusted(self.id.clone()),
            _ => Submitter::Trusted,
        }
    }
}

impl From<Role> for TokenSpec {
    fn from(role: Role) -> TokenSpec {
        TokenSpec { role, owner: None, invited_until: None, expires: None }
    }
}
