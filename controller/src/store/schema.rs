//! The schema's versions, and the way from each to the next.

use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AnyConnection, SqlSafeStr, query_scalar};

use crate::error::{Cause, Result};

/// A released migration is never edited: its checksum is in every database that it has run on.
const MIGRATIONS: &[(&str, &str)] = &[
    ("farm", include_str!("../../migrations/1_farm.sql")),
    ("frozen cases", include_str!("../../migrations/2_frozen_cases.sql")),
    ("lines", include_str!("../../migrations/3_lines.sql")),
    ("oversight", include_str!("../../migrations/4_oversight.sql")),
];
pub const LATEST: i64 = MIGRATIONS.len() as i64;

/// Controllers that start together take turns at this.
pub async fn migrate(connection: &mut AnyConnection, to: i64) -> Result<()> {
    let migrations = (1..).zip(MIGRATIONS).map(|(version, &(name, sql))| {
        Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
    });
    let migrator = Migrator::with_migrations(migrations.collect());
    migrator.run_direct(Some(to), connection, false).await.map_err(|error| match error {
        MigrateError::VersionMissing(version) => Cause::NewerSchema(version).into(),
        error => Cause::Migration(error).into(),
    })
}

pub async fn version(connection: &mut AnyConnection) -> Result<i64> {
    match query_scalar("SELECT MAX(version) FROM _sqlx_migrations").fetch_one(connection).await? {
        version if version > LATEST => Err(Cause::NewerSchema(version).into()),
        version => Ok(version),
    }
}
