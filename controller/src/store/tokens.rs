//! Tokens. Only their hashes are kept, and a fast hash will do for 256 random bits.

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::wire::Role;
use sqlx::{query, query_as, query_scalar};

use super::{Store, parse};
use crate::error::Result;
use crate::policy::{Caller, Time};

/// Lets secret scanners and people tell what a leaked token is.
const PREFIX: &str = "gfxfarm_";

#[derive(Clone, Debug)]
pub struct Token {
    pub id: String,
    pub role: Role,
}

impl Token {
    pub fn caller(&self) -> Caller {
        Caller {
            token: self.id.clone(),
            volunteer: (self.role == Role::Volunteer).then(|| self.id.clone()),
        }
    }
}

impl Store {
    pub fn new_secret() -> String {
        format!("{PREFIX}{}", hex::encode(rand::random::<[u8; 32]>()))
    }

    pub async fn add_token(&self, secret: &str, role: Role, now: Time) -> Result<()> {
        let hash = Digest::of(secret.as_bytes()).hex();
        query("INSERT INTO tokens (id, sha256, role, created_at) VALUES ($1, $2, $3, $4)")
            .bind(&hash[..12])
            .bind(&hash)
            .bind(role.to_string())
            .bind(now.0 as i64)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    pub async fn token(&self, secret: &str) -> Result<Option<Token>> {
        let row = query_as("SELECT id, role FROM tokens WHERE sha256 = $1")
            .bind(Digest::of(secret.as_bytes()).hex());
        let row: Option<(String, String)> = row.fetch_optional(&self.pool).await?;
        row.map(|(id, role)| Ok(Token { id, role: parse(&role)? })).transpose()
    }

    pub async fn has_admin(&self) -> Result<bool> {
        let admins: i64 = query_scalar("SELECT COUNT(*) FROM tokens WHERE role = 'admin'")
            .fetch_one(&self.pool)
            .await?;
        Ok(admins > 0)
    }
}
