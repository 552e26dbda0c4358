//! Copies a whole database row by row, to or from a SQLite file, whatever its tables are.

use std::fs::File;

use futures_util::TryStreamExt;
use gfxfarm_jobs::blob::Digest;
use sqlx::{
    AnyConnection, AssertSqlSafe, Connection, Executor, Row, query, query_as, query_scalar,
};

use super::encoding::parse;
use super::location::{Access, Location};
use super::schema;
use crate::error::{Cause, Error, Result};

/// A database as it was at one moment. Its controllers carry on meanwhile.
pub struct Snapshot {
    connection: AnyConnection,
    version: i64,
}

/// A database that holds no farm. Nothing stays in it unless [`Snapshot::copy_to`] succeeds.
pub struct EmptyDatabase {
    connection: AnyConnection,
    _sqlite_lock: Option<File>,
}

impl Snapshot {
    pub async fn take(location: &Location) -> Result<Snapshot> {
        let begin = match location {
            Location::Postgres(_) => "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY",
            Location::Sqlite(path) if path.exists() => "BEGIN",
            Location::Sqlite(path) => {
                return Err(Cause::Setting(format!("there is no {}", path.display())).into());
            }
        };
        let mut connection = location.connect(Access::Read).await?;
        connection.execute(begin).await?;
        let version = schema::version(&mut connection).await?;
        Ok(Snapshot { connection, version })
    }

    /// The blobs that hold ended runs' reports, newest first.
    pub async fn archives(&mut self) -> Result<Vec<Digest>> {
        let rows = query_scalar(
            "SELECT archive FROM runs WHERE archive IS NOT NULL ORDER BY ended_at DESC",
        );
        let rows: Vec<String> = rows.fetch_all(&mut self.connection).await?;
        rows.iter().map(|digest| parse(digest)).collect()
    }

    /// Gives an unused database this snapshot's schema.
    pub async fn prepare(&self, location: &Location) -> Result<EmptyDatabase> {
        let lock = location.lock()?;
        let mut connection = location.connect(Access::Write).await?;
        schema::migrate(&mut connection, self.version).await?;
        // A farm has a token from its first start on.
        let token = query("SELECT id FROM tokens LIMIT 1").fetch_optional(&mut connection).await?;
        if token.is_some() || schema::version(&mut connection).await? != self.version {
            let why = "the database is in use; restore into a new state directory or database";
            return Err(Cause::Setting(why.into()).into());
        }
        Ok(EmptyDatabase { connection, _sqlite_lock: lock })
    }

    /// Returns how many runs there were.
    pub async fn copy_to(mut self, mut empty: EmptyDatabase) -> Result<u64> {
        let is_sqlite = empty.connection.backend_name() == "SQLite";
        let columns = columns(if is_sqlite { &mut empty.connection } else { &mut self.connection });
        let columns = columns.await?;
        let mut target = empty.connection.begin().await?;
        for table in columns.chunk_by(|a, b| a.table == b.table) {
            copy_table(table, &mut self.connection, &mut target).await?;
        }
        let runs: i64 = query_scalar("SELECT COUNT(*) FROM runs").fetch_one(&mut *target).await?;
        target.commit().await?;
        empty.connection.close().await?;
        Ok(runs as u64)
    }
}

/// The names are quoted.
struct Column {
    table: String,
    name: String,
    kind: Kind,
}

/// PostgreSQL wants even a null to have the right type.
enum Kind {
    Number,
    Text,
    Bytes,
}

async fn columns(sqlite: &mut AnyConnection) -> Result<Vec<Column>> {
    let rows = query_as(
        "SELECT tables.name, columns.name, columns.type
         FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns
         WHERE tables.type = 'table' AND tables.name NOT GLOB 'sqlite_*'
             AND tables.name <> '_sqlx_migrations'
         ORDER BY tables.rowid, columns.cid",
    );
    let quote = |name: String| format!("\"{}\"", name.replace('"', "\"\""));
    let column = |(table, name, kind): (String, String, String)| {
        let kind = match kind.as_str() {
            "BIGINT" => Kind::Number,
            "TEXT" => Kind::Text,
            "BYTEA" => Kind::Bytes,
            _ => return Err(Error::damaged(format!("{table}.{name} is a {kind}"))),
        };
        Ok(Column { table: quote(table), name: quote(name), kind })
    };
    rows.fetch_all(sqlite).await?.into_iter().map(column).collect()
}

async fn copy_table(
    columns: &[Column],
    source: &mut AnyConnection,
    target: &mut AnyConnection,
) -> Result<()> {
    let table = &columns[0].table;
    let names = Vec::from_iter(columns.iter().map(|column| column.name.as_str())).join(", ");
    let places = Vec::from_iter((1..=columns.len()).map(|place| format!("${place}"))).join(", ");
    let insert = format!("INSERT INTO {table} ({names}) VALUES ({places})");
    // A migration may have put in a first row.
    target.execute(AssertSqlSafe(format!("DELETE FROM {table}"))).await?;
    let mut rows = query(AssertSqlSafe(format!("SELECT {names} FROM {table}"))).fetch(source);
    while let Some(row) = rows.try_next().await? {
        let mut insert = query(AssertSqlSafe(insert.as_str()));
        for (index, column) in columns.iter().enumerate() {
            insert = match column.kind {
                Kind::Number => insert.bind(row.try_get::<Option<i64>, _>(index)?),
                Kind::Text => insert.bind(row.try_get::<Option<String>, _>(index)?),
                Kind::Bytes => insert.bind(row.try_get::<Option<Vec<u8>>, _>(index)?),
            };
        }
        insert.execute(&mut *target).await?;
    }
    Ok(())
}
