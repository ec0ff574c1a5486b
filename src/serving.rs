//! What a server needs beyond [`Headwater::sql`]: users, prepared statements and maintenance.

use std::sync::Arc;

use headwater_base::Result;
use headwater_core::catalog::Access;
use headwater_core::maintenance::Sweeper;

use crate::context::Headwater;
use crate::sql::Prepared;

impl Headwater {
    /// Like [`Self::session`], for somebody who is not to be trusted with the machine.
    ///
    /// Its SQL reaches only the databases of `access`, and no file, URL or shared setting. The
    /// history names `user` for its commits, and its small inserts may share one with others'.
    ///
    /// ```
    /// use headwater::{Access, ErrorKind};
    ///
    /// # #[tokio::main] async fn main() -> headwater::Result<()> {
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let db = headwater::Headwater::open(folder.path().to_str().unwrap()).await?;
    /// db.sql("CREATE TABLE t AS SELECT 1 AS n").await?;
    /// let guest = db.session_for("guest", Access::default().read(["default"]))?;
    /// assert_eq!(guest.text_rows("SELECT * FROM t").await?, [["1"]]);
    /// assert_eq!(guest.sql("DROP TABLE t").await.unwrap_err().kind(), ErrorKind::Denied);
    /// # Ok(()) }
    /// ```
    pub fn session_for(&self, user: &str, access: Access) -> Result<Self> {
        self.session_on(self.session.warehouse().for_user(user, access), false)
    }

    /// One statement with `$1`, `$2` and so on, to be run any number of times.
    ///
    /// ```
    /// use headwater::Executed;
    ///
    /// # #[tokio::main] async fn main() -> headwater::Result<()> {
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let db = headwater::Headwater::open(folder.path().to_str().unwrap()).await?;
    /// db.sql("CREATE TABLE t (id INT PRIMARY KEY, name STRING)").await?;
    /// let insert = db.prepare("INSERT INTO t VALUES ($1, $2)")?;
    /// for id in 0..5 {
    ///     let executed = insert.execute(&[id.into(), "new".into()]).await?;
    ///     assert!(matches!(executed, Executed::Counted("INSERT", 1)));
    /// }
    /// assert_eq!(db.text_rows("SELECT count(*) FROM t").await?, [["5"]]);
    /// # Ok(()) }
    /// ```
    pub fn prepare(&self, sql: impl Into<String>) -> Result<Prepared> {
        Prepared::new(self.session.clone(), sql.into())
    }

    /// Has the [prepared](Self::prepare) statements from here on commit together, unless a
    /// transaction is open. One that cannot join those before it commits them first.
    pub fn begin_implicit_transaction(&self) {
        self.session.begin_implicit();
    }

    /// Whether there are such statements, which have not been followed by `BEGIN`.
    pub fn is_in_implicit_transaction(&self) -> bool {
        self.session.catalog.transaction().is_some_and(|open| open.is_implicit())
    }

    /// Commits those statements, or rolls them back if one has failed. After `BEGIN` it does nothing.
    pub async fn end_implicit_transaction(&self) -> Result<()> {
        match self.session.catalog.transaction().filter(|open| open.is_implicit()) {
            Some(open) => self.session.end_transaction(!open.has_failed()).await,
            None => Ok(()),
        }
    }

    /// Fails the open transaction, as a failure of one of its statements would.
    pub fn fail_transaction(&self) {
        drop(self.session.catalog.transaction().map(|open| open.step()));
    }

    /// Maintains all the warehouse's tables whenever it is asked to, whoever writes them.
    pub fn sweeper(&self) -> Sweeper {
        let warehouse = self.session.warehouse();
        let (service, catalog) =
            (Arc::clone(&warehouse.maintenance), Arc::clone(&warehouse.catalog));
        Sweeper::new(service, catalog, warehouse.resources.clone())
    }
}
