//! One simulated process: its clock, its object store and its realtime store.

use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::DateTime;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::future::{BoxFuture, Either, select};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use headwater::realtime::{
    DurableStoreFactory, RealtimeStore, RealtimeStoreFactory, RealtimeView, StoreRequest,
    StoreWrite,
};
use headwater::{Clock, Error, ErrorKind, Headwater, HeadwaterBuilder};
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    ObjectStoreExt, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use parking_lot::Mutex;
use rand::Rng;
use tokio::sync::oneshot;

use super::disk::Disk;
use super::history::WriteId;
use super::world::{Event, Fate, Kind, World};
use crate::stores::failure;
use crate::support::acknowledged;

/// What the message of every injected failure has.
pub const FAULT: &str = "simulated fault";

#[derive(Clone)]
pub struct Process {
    name: Arc<str>,
    pub world: Arc<World>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    is_dead: bool,
    is_outside: bool,
    write: Option<WriteId>,
    interruption: Option<oneshot::Sender<()>>,
    faults: usize,
    cut_off_until: i64,
}

impl Process {
    pub fn new(world: &Arc<World>, name: &str) -> Self {
        Self { name: name.into(), world: Arc::clone(world), state: Arc::default() }
    }

    /// One that works while the world stands still.
    pub fn outside(world: &Arc<World>) -> Self {
        let process = Self::new(world, "Auditor");
        process.state.lock().is_outside = true;
        process
    }

    pub fn builder(&self) -> HeadwaterBuilder {
        // DataFusion's repartitioning wakes its outputs in the order of a randomly seeded hash map.
        let config = SessionConfig::new()
            .with_target_partitions(self.world.scenario.partitions)
            .with_round_robin_repartition(false)
            .with_repartition_aggregations(false)
            .with_repartition_joins(false)
            .with_repartition_windows(false);
        let builder = Headwater::builder("memory://simulation")
            .context(SessionContext::new_with_config(config))
            .clock(Arc::new(self.clone()))
            .realtime_dir(self.world.realtime_dir.path())
            .realtime_store(Arc::new(self.clone()));
        match &self.world.disk {
            Some(folder) => builder.file_io(Arc::new(Disk::new(self, folder.path()))),
            None if self.is_outside() => builder.object_store(Arc::clone(&self.world.bucket) as _),
            None => builder.object_store(Arc::new(self.clone())),
        }
    }

    /// Runs a statement, and gives its outcome unless it is interrupted.
    pub async fn execute(
        &self,
        db: &Headwater,
        sql: &str,
        write: Option<WriteId>,
    ) -> Option<headwater::Result<Vec<String>>> {
        self.world.record(self, format_args!("> {sql}"));
        let outcome = match select(self.begin(write), pin!(acknowledged(db, sql))).await {
            Either::Left(_) => None,
            Either::Right((outcome, _)) => Some(outcome),
        };
        let ending = match &outcome {
            Some(outcome) => format!("=> {outcome:?}"),
            None if self.is_dead() => "=> killed".into(),
            None => "=> cancelled".into(),
        };
        let realtime_dir = self.world.realtime_dir.path().to_str().unwrap();
        self.world.record(self, ending.replace(realtime_dir, ""));
        outcome
    }

    fn begin(&self, write: Option<WriteId>) -> oneshot::Receiver<()> {
        let ((interrupt, interrupted), mut state) = (oneshot::channel(), self.state.lock());
        (state.write, state.interruption) = (write, Some(interrupt));
        interrupted
    }

    /// Returns whether there was a statement to interrupt.
    pub fn interrupt(&self, kills: bool) -> bool {
        let mut state = self.state.lock();
        let was_running = state.interruption.take().is_some_and(|tell| tell.send(()).is_ok());
        state.is_dead |= kills && was_running;
        was_running
    }

    pub fn is_outside(&self) -> bool {
        self.state.lock().is_outside
    }

    /// The write that its last statement was, if any.
    pub fn write(&self) -> Option<WriteId> {
        self.state.lock().write
    }

    pub fn is_dead(&self) -> bool {
        self.state.lock().is_dead
    }

    /// Counts a fault, after which all requests fail for this long.
    pub fn suffer_fault(&self, millis: i64) {
        let (now, mut state) = (self.world.now(), self.state.lock());
        state.faults += 1;
        state.cut_off_until = state.cut_off_until.max(now + millis);
    }

    pub fn is_cut_off(&self) -> bool {
        self.world.now() < self.state.lock().cut_off_until
    }

    pub fn faults(&self) -> usize {
        self.state.lock().faults
    }

    pub fn schedule(&self, kind: Kind, label: String, happen: impl FnOnce(Fate) + Send + 'static) {
        // The tasks of a dead process fail at their next request, and so let go of their locks.
        if !self.is_dead() || matches!(kind, Kind::Timer(_)) {
            let (process, happen) = (self.clone(), Box::new(happen));
            self.world.schedule(Event { process, kind, label, happen });
        }
    }

    /// Does `work` when the world says so, whether or not anybody still waits for it.
    async fn request<T: Send + 'static, F: Future<Output = Result<T>>>(
        &self,
        kind: Kind,
        label: String,
        work: impl FnOnce(Arc<World>) -> F + Send + 'static,
    ) -> Result<T> {
        let ((reply, replied), world) = (oneshot::channel(), Arc::clone(&self.world));
        self.schedule(kind, label.replace("default.db/t/", ""), move |fate| {
            let result = (fate != Fate::Failed).then(|| work(world).now_or_never().unwrap());
            if let (Some(result), Fate::Done) = (result, fate) {
                drop(reply.send(result));
            }
        });
        replied.await.unwrap_or_else(|_| Err(failure(FAULT)))
    }
}

impl PartialEq for Process {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.state, &other.state)
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Clock for Process {
    fn now_millis(&self) -> i64 {
        self.world.now()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        let (wake, woken) = oneshot::channel();
        self.schedule(Kind::Timer(duration.as_millis() as i64), String::new(), move |_| {
            wake.send(()).ok();
        });
        woken.map(drop).boxed()
    }

    fn unique_id(&self) -> u128 {
        self.world.random().random()
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        if self.is_outside() {
            return work();
        }
        self.schedule(Kind::Disk, "disk".into(), |_| work());
    }
}

fn stamped(world: &World, object: ObjectMeta) -> ObjectMeta {
    let millis = world.modified.lock()[object.location.as_ref()];
    ObjectMeta { last_modified: DateTime::from_timestamp_millis(millis).unwrap(), ..object }
}

#[async_trait]
impl ObjectStore for Process {
    async fn put_opts(&self, path: &Path, body: PutPayload, how: PutOptions) -> Result<PutResult> {
        let kind = if how.mode == PutMode::Create { Kind::Commit } else { Kind::Change };
        let label = format!("put {path} of {} bytes", body.content_length());
        let (path, write) = (path.clone(), self.write());
        let put = move |world: Arc<World>| async move {
            let result = world.bucket.put_opts(&path, body.clone(), how).await?;
            world.note_put(path.as_ref(), &bytes::Bytes::from(body), write);
            Ok(result)
        };
        self.request(kind, label, put).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        unreachable!("{path} is too large for these tables")
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let label = format!("{} {path}", if options.head { "head" } else { "get" });
        let path = path.clone();
        let get = |world: Arc<World>| async move { world.bucket.get_opts(&path, options).await };
        self.request(Kind::Read, label, get).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let process = self.clone();
        let deleted = paths.and_then(move |path| {
            let (process, label) = (process.clone(), format!("delete {path}"));
            let delete = |world: Arc<World>| async move {
                world.history.lock().file_deleted(path.as_ref());
                world.bucket.delete(&path).await.map(|()| path)
            };
            async move { process.request(Kind::Change, label, delete).await }
        });
        deleted.boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (process, prefix) = (self.clone(), prefix.cloned().unwrap_or_default());
        let label = format!("list all of {prefix}");
        let list = |world: Arc<World>| async move {
            let objects = world.bucket.list(Some(&prefix));
            objects.map_ok(|object| Ok(stamped(&world, object))).try_collect::<Vec<_>>().await
        };
        let listed = async move { process.request(Kind::Read, label, list).await };
        listed.map_ok(stream::iter).try_flatten_stream().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let prefix = prefix.cloned().unwrap_or_default();
        let label = format!("list {prefix}");
        let list = |world: Arc<World>| async move {
            let mut found = world.bucket.list_with_delimiter(Some(&prefix)).await?;
            found.objects = found.objects.into_iter().map(|o| stamped(&world, o)).collect();
            Ok(found)
        };
        self.request(Kind::Read, label, list).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, how: CopyOptions) -> Result<()> {
        let (label, from, to) = (format!("copy {from} to {to}"), from.clone(), to.clone());
        let copy = |world: Arc<World>| async move {
            world.bucket.copy_opts(&from, &to, how).await?;
            world.modified.lock().insert(to.to_string(), world.now());
            Ok(())
        };
        self.request(Kind::Change, label, copy).await
    }
}

/// The durable store, whose writes count as commits and may fail.
#[derive(Debug)]
struct WatchedStore(Arc<dyn RealtimeStore>, Process);

impl RealtimeStoreFactory for Process {
    fn open(&self, request: StoreRequest) -> headwater::Result<Arc<dyn RealtimeStore>> {
        Ok(Arc::new(WatchedStore(DurableStoreFactory::default().open(request)?, self.clone())))
    }
}

impl WatchedStore {
    /// `lost` is the kind of error when the work is done but its reply is lost.
    fn attempt(
        &self,
        lost: ErrorKind,
        work: impl FnOnce() -> headwater::Result<()>,
    ) -> headwater::Result<()> {
        match self.1.world.fate(&self.1, Kind::Commit) {
            Fate::Done => work(),
            Fate::Failed => Err(Error::new(ErrorKind::Storage, FAULT)),
            Fate::ReplyLost => work().and(Err(Error::new(lost, FAULT))),
        }
    }
}

impl RealtimeStore for WatchedStore {
    fn write(&self, rows: &StoreWrite) -> headwater::Result<()> {
        let Process { world, state, .. } = &self.1;
        let commit =
            |()| state.lock().write.into_iter().for_each(|id| world.history.lock().commit(id));
        self.attempt(ErrorKind::CommitUnknown, || self.0.write(rows).map(commit))
    }

    fn seal(&self) -> headwater::Result<()> {
        self.attempt(ErrorKind::Storage, || self.0.seal())
    }

    fn sealed_segments(&self) -> headwater::Result<Vec<Arc<dyn RealtimeView>>> {
        self.0.sealed_segments()
    }

    fn view(&self) -> headwater::Result<Arc<dyn RealtimeView>> {
        self.0.view()
    }

    fn advance_committed_offset(&self, end: i64) -> headwater::Result<()> {
        self.attempt(ErrorKind::Storage, || self.0.advance_committed_offset(end))
    }

    fn memory_usage(&self) -> usize {
        self.0.memory_usage()
    }

    fn verify(&self) -> headwater::Result<()> {
        self.0.verify()
    }
}
