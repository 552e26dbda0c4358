//! Tokens. Only their hashes are kept, and a fast hash will do for 256 random bits.
//!
//! An invitation is a token that is accepted nowhere until its secret has been exchanged for another.

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::AgentName;
use gfxfarm_jobs::wire::TokenSummary;
use sqlx::{query, query_as, query_scalar};

use super::database::Store;
use super::encoding::parse;
use super::token::{Token, TokenSpec};
use crate::error::Result;
use crate::policy::model::{Refused, Time};
use crate::system::now;

/// Lets secret scanners and people tell what a leaked token is.
const PREFIX: &str = "gfxfarm_";

type Row = (String, String, Option<String>, Option<String>, i64, Option<i64>, Option<i64>);

macro_rules! columns {
    () => {
        "id, role, owner, agent, created_at, invited_until, expires_at"
    };
}

impl Store {
    pub fn new_secret() -> String {
        format!("{PREFIX}{}", hex::encode(rand::random::<[u8; 32]>()))
    }

    pub async fn issue_token(&self, spec: TokenSpec, now: Time) -> Result<String> {
        let secret = Store::new_secret();
        self.add_token(&secret, spec, now).await?;
        Ok(secret)
    }

    pub async fn add_token(&self, secret: &str, spec: TokenSpec, now: Time) -> Result<Token> {
        let hash = hash(secret);
        query(
            "INSERT INTO tokens (id, sha256, role, owner, created_at, invited_until, expires_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7)",
        )
        .bind(&hash[..12])
        .bind(&hash)
        .bind(spec.role.to_string())
        .bind(spec.owner.as_ref().map(|owner| owner.to_string()))
        .bind(now.0 as i64)
        .bind(spec.invited_until.map(|until| until.0 as i64))
        .bind(spec.expires.map(|at| at.0 as i64))
        .execute(self.pool())
        .await?;
        Ok(Token { id: hash[..12].to_owned(), role: spec.role, owner: spec.owner, agent: None })
    }

    pub async fn token(&self, secret: &str) -> Result<Option<Token>> {
        self.tokens_by_hash().get(&hash(secret), self.usable_token(secret)).await
    }

    async fn usable_token(&self, secret: &str) -> Result<Option<Token>> {
        let found = self
            .find_token(secret)
            .await?
            .filter(|it| it.invited_until.is_none() && it.expires_at.is_none_or(|at| now().0 < at));
        Ok(found.map(|TokenSummary { id, role, owner, agent, .. }| Token {
            id,
            role,
            owner,
            agent,
        }))
    }

    pub async fn has_token(&self, id: &str) -> Result<bool> {
        let row = query("SELECT id FROM tokens WHERE id = $1").bind(id);
        self.token_ids()
            .get(id, async { Ok(row.fetch_optional(self.pool()).await?.is_some()) })
            .await
    }

    async fn find_token(&self, secret: &str) -> Result<Option<TokenSummary>> {
        let row = query_as(concat!("SELECT ", columns!(), " FROM tokens WHERE sha256 = $1"));
        row.bind(hash(secret)).fetch_optional(self.pool()).await?.map(summary).transpose()
    }

    pub async fn tokens(&self) -> Result<Vec<TokenSummary>> {
        let rows = query_as(concat!("SELECT ", columns!(), " FROM tokens ORDER BY created_at, id"));
        rows.fetch_all(self.pool()).await?.into_iter().map(summary).collect()
    }

    /// Makes `secret` the invitation's token, and names the one agent that may use it.
    pub async fn redeem(&self, invitation: &str, secret: &str, now: Time) -> Result<AgentName> {
        let refuse = |why| Refused::Forbidden(format!("the invitation {why}; ask for a new one"));
        let spent = || refuse("has been used or withdrawn");
        let Some(TokenSummary { id, owner: Some(owner), invited_until: Some(until), .. }) =
            self.find_token(invitation).await?
        else {
            return Err(spent().into());
        };
        if now > Time(until) {
            return Err(refuse("has expired").into());
        }
        let agent = format!("{owner:.55}-{id:.8}");
        let swap =
            "UPDATE tokens SET sha256 = $1, agent = $2, invited_until = NULL WHERE sha256 = $3";
        let swap = query(swap).bind(hash(secret)).bind(&agent).bind(hash(invitation));
        match swap.execute(self.pool()).await?.rows_affected() {
            0 => Err(spent().into()),
            _ => parse(&agent),
        }
    }

    pub async fn revoke_token(&self, id: &str) -> Result<TokenSummary> {
        let row = query_as(concat!(
            "DELETE FROM tokens WHERE id = $1 AND (role <> 'admin'
                 OR EXISTS (SELECT 1 FROM tokens WHERE role = 'admin' AND expires_at IS NULL AND id <> $1)) RETURNING ",
            columns!()
        ));
        // Revocations take turns, or the last two admins could each count on the other.
        let mut transaction = self.pool().begin().await?;
        query("UPDATE farm SET latest_revision = latest_revision")
            .execute(&mut *transaction)
            .await?;
        let deleted = row.bind(id).fetch_all(&mut *transaction).await?.pop();
        transaction.commit().await?;
        if let Some(row) = deleted {
            return summary(row);
        }
        let refusal = match self.has_token(id).await? {
            true => Refused::Conflict(
                "that is the last admin token that never expires; create another first".into(),
            ),
            false => Refused::Unknown("no token has that id; `token list` shows them".into()),
        };
        Err(refusal.into())
    }

    pub async fn has_admin(&self) -> Result<bool> {
        let admins: i64 =
            query_scalar("SELECT COUNT(*) FROM tokens WHERE role = 'admin' AND expires_at IS NULL")
                .fetch_one(self.pool())
                .await?;
        Ok(admins > 0)
    }
}

fn hash(secret: &str) -> String {
    Digest::of(secret.as_bytes()).hex()
}

fn summary(
    (id, role, owner, agent, created_at, invited_until, expires_at): Row,
) -> Result<TokenSummary> {
    Ok(TokenSummary {
        id,
        role: parse(&role)?,
        owner: owner.as_deref().map(parse).transpose()?,
        agent: agent.as_deref().map(parse).transpose()?,
        created_at: created_at as u64,
        invited_until: invited_until.map(|until| until as u64),
        expires_at: expires_at.map(|at| at as u64),
    })
}
