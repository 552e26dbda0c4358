//! A look into, or a change to, a farm's SQLite database.

use sqlx::{AssertSqlSafe, Connection, Row, SqliteConnection};

use super::Lab;

/// Gives the first column of the first row, as text.
pub fn sql(lab: &Lab, statement: &str) -> Option<String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let url = format!("sqlite:{}", lab.path("controller/farm.db").display());
        let mut database = SqliteConnection::connect(&url).await.unwrap();
        let rows = sqlx::raw_sql(AssertSqlSafe(statement)).fetch_all(&mut database).await.unwrap();
        database.close().await.unwrap();
        rows.first().map(|row| row.get(0))
    })
}
