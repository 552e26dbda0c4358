//! A PostgreSQL server of a test's own, which it may stop.

use std::process::Command;

use tempfile::TempDir;

use super::{Process, repository};

/// For a controller that must use SQLite even when `GFXFARM_TEST_POSTGRES` is set.
pub const SQLITE: &str = "--database sqlite:controller/farm.db";

pub struct PostgresServer {
    directory: TempDir,
    pub url: String,
}

impl PostgresServer {
    pub fn start() -> PostgresServer {
        let directory = TempDir::with_prefix("gfxfarm-postgres-").unwrap();
        let mut server = PostgresServer { directory, url: String::new() };
        server.start_again();
        server
    }

    pub fn start_again(&mut self) {
        self.url = self.script("start").wait().expect(0).stdout.trim().to_owned();
    }

    pub fn crash(&self) {
        self.script("stop").wait().expect(0);
    }

    /// The controller's.
    pub fn flag(&self) -> String {
        format!("--database {}", self.url)
    }

    fn script(&self, verb: &str) -> Process {
        let mut command = Command::new(repository(".ci/postgres"));
        command.arg(verb).arg(self.directory.path());
        Process::start(command)
    }
}

impl Drop for PostgresServer {
    fn drop(&mut self) {
        self.script("stop").wait();
    }
}
