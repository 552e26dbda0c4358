//! Tokens and invitations.

use std::fmt;
use std::str::FromStr;

use gfxfarm_jobs::wire::{IssuedToken, NewInvitation, NewToken, TokenSummary};

use super::Client;
use crate::exit::Result;

#[derive(Clone)]
pub struct TokenId(String);

impl FromStr for TokenId {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<TokenId, Self::Err> {
        if text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(TokenId(text.to_lowercase()));
        }
        Err("an id is 12 hexadecimal digits; see `token list`")
    }
}

impl fmt::Display for TokenId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Client {
    pub async fn tokens(&self) -> Result<Vec<TokenSummary>> {
        Ok(self.http.get("/v1/tokens?reads_newer_roles=true").await?)
    }

    pub async fn create_token(&self, request: &NewToken) -> Result<IssuedToken> {
        Ok(self.http.post("/v1/tokens", request).await?)
    }

    pub async fn revoke_token(&self, id: &TokenId) -> Result<TokenSummary> {
        Ok(self.http.post(&format!("/v1/tokens/{id}/revoke?reads_newer_roles=true"), &()).await?)
    }

    pub async fn invite(&self, request: &NewInvitation) -> Result<IssuedToken> {
        Ok(self.http.post("/v1/invitations", request).await?)
    }
}
