//! `gfxfarm token`.

use std::time::{Duration, SystemTime};

use gfxfarm_controller::Storage;
use gfxfarm_jobs::id::OwnerName;
use gfxfarm_jobs::wire::{NewToken, Role, TokenSummary};

use crate::client::TokenId;
use crate::exit::{Exit, Result};
use crate::farm::Service;
use crate::output::{JsonFlag, say, table};

#[derive(clap::Subcommand)]
pub enum Token {
    /// Print a new token, which the controller cannot show again
    Create {
        /// admin, submit, change (pull requests only), read, lab (an agent of yours) or volunteer (someone else's; see `invite`)
        #[arg(long)]
        role: Role,
        /// Who will hold it
        #[arg(long, value_name = "NAME")]
        owner: Option<OwnerName>,
        /// How long it works, such as 90d [default: until it is revoked]
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        expires: Option<Duration>,
        #[command(flatten)]
        service: Service,
    },
    /// List the tokens and the unused invitations
    List {
        #[command(flatten)]
        json: JsonFlag,
        #[command(flatten)]
        service: Service,
    },
    /// Lock out whoever holds a token, or withdraw an invitation
    Revoke {
        /// As `token list` shows it
        id: TokenId,
        #[command(flatten)]
        service: Service,
    },
    /// Print a new admin token, when none is left. It needs the controller's database, and no token
    Recover(Storage),
}

impl Token {
    pub async fn run(self) -> Result {
        match self {
            Token::Create { role, owner, expires, service } => {
                let (farm, valid_seconds) =
                    (service.connect()?, expires.map(|time| time.as_secs()));
                if expires.is_some() {
                    farm.client.require_lines("--expires").await?;
                }
                let request = NewToken { role, owner, valid_seconds };
                say(farm.client.create_token(&request).await?.token)?;
            }
            Token::Recover(storage) => say(storage.recover_admin_token().await?)?,
            Token::List { json, service } => {
                let tokens = service.connect()?.client.tokens().await?;
                let header = ["ID", "ROLE", "OWNER", "CREATED", "NOTE"];
                json.answer(&tokens, table(header, tokens.iter().map(row)))?;
            }
            Token::Revoke { id, service } => {
                let TokenSummary { role, owner, .. } =
                    service.connect()?.client.revoke_token(&id).await?;
                let whose = owner.map_or("the".to_owned(), |owner| format!("{owner}'s"));
                say(format_args!("Revoked {whose} {role} token {id}"))?;
            }
        }
        Ok(Exit::Success)
    }
}

fn row(token: &TokenSummary) -> [String; 5] {
    let time = |millis| SystemTime::UNIX_EPOCH + Duration::from_millis(millis);
    let date = humantime::format_rfc3339_seconds;
    let note = match (token.invited_until.map(time), &token.agent) {
        (Some(until), _) if until < SystemTime::now() => "expired invitation".to_owned(),
        (Some(until), _) => format!("invitation, until {}", date(until)),
        (None, Some(agent)) => format!("agent {agent}"),
        (None, None) => match token.expires_at.map(time) {
            Some(at) if at < SystemTime::now() => format!("expired {}", date(at)),
            Some(at) => format!("expires {}", date(at)),
            None => String::new(),
        },
    };
    let owner = token.owner.as_ref().map(ToString::to_string).unwrap_or_default();
    [
        token.id.clone(),
        token.role.to_string(),
        owner,
        date(time(token.created_at)).to_string(),
        note,
    ]
}
