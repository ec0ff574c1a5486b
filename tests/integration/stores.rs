//! An object store in memory that tests can make fail, lose replies or wait.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use headwater::Headwater;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use futures::{StreamExt, TryFutureExt, TryStreamExt};

/// One connection's view of a bucket. [`TestStore::sibling`] gives another connection's.
#[derive(Debug, Clone)]
pub struct TestStore {
    objects: Arc<dyn ObjectStore>,
    rules: Arc<Mutex<Vec<Rule>>>,
    requests: Arc<Mutex<Vec<(Request, String)>>>,
    /// Set while requests take time: the longest chain of them that has been answered.
    round_trips: Arc<Mutex<Option<usize>>>,
    ignores_conditions: bool,
    loses_copies: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Request {
    Put,
    Get,
    List,
    Delete,
}

#[derive(Debug)]
struct Rule {
    request: Request,
    path_part: String,
    times: usize,
    effect: Effect,
}

#[derive(Debug)]
enum Effect {
    Fail,
    LoseReply,
    Pause(Option<(oneshot::Sender<()>, oneshot::Receiver<()>)>),
}

/// A request that is being held.
pub struct Pause {
    reached: oneshot::Receiver<()>,
    resume: oneshot::Sender<()>,
}

impl Pause {
    /// Waits until the request has come. It is never done.
    pub async fn reached(self) {
        arrival(self.reached).await;
    }

    /// Waits until the request has come, does `work`, and then lets the request go on.
    pub async fn meanwhile<T>(self, work: impl Future<Output = T>) -> T {
        arrival(self.reached).await;
        let result = work.await;
        // The work may have cancelled whoever made the request.
        self.resume.send(()).ok();
        result
    }
}

async fn arrival(reached: oneshot::Receiver<()>) {
    let arrived = tokio::time::timeout(Duration::from_secs(120), reached).await;
    assert_eq!(arrived, Ok(Ok(())), "the request never came");
}

impl Default for TestStore {
    fn default() -> Self {
        Self {
            objects: Arc::new(InMemory::new()),
            rules: Arc::default(),
            requests: Arc::default(),
            round_trips: Default::default(),
            ignores_conditions: false,
            loses_copies: false,
        }
    }
}

impl TestStore {
    /// A bucket in a folder, which outlives the process.
    pub fn on_disk(folder: &std::path::Path) -> Self {
        let objects = object_store::local::LocalFileSystem::new_with_prefix(folder).unwrap();
        Self { objects: Arc::new(objects), ..Self::default() }
    }

    /// The same objects, without this connection's rules.
    pub fn sibling(&self) -> Self {
        Self { objects: Arc::clone(&self.objects), ..Self::default() }
    }

    /// A sibling that overwrites an object when it is asked to create one.
    pub fn ignoring_conditions(&self) -> Self {
        Self { ignores_conditions: true, ..self.sibling() }
    }

    /// A sibling that reports success for a copy that it has not made.
    pub fn losing_copies(&self) -> Self {
        Self { loses_copies: true, ..self.sibling() }
    }

    pub async fn connect(&self) -> Headwater {
        let builder = Headwater::builder("memory://test/warehouse");
        builder.object_store(Arc::new(self.clone())).open().await.unwrap()
    }

    /// Fails the next `times` such requests whose path has `path_part`, without doing them.
    pub fn fail(&self, request: Request, path_part: &str, times: usize) {
        self.add(request, path_part, times, Effect::Fail);
    }

    /// Does the next such put, and then reports a timeout.
    pub fn lose_reply(&self, path_part: &str) {
        self.add(Request::Put, path_part, 1, Effect::LoseReply);
    }

    /// Holds the next such request before it is done.
    pub fn pause(&self, request: Request, path_part: &str) -> Pause {
        let ((arrive, reached), (resume, resumed)) = (oneshot::channel(), oneshot::channel());
        self.add(request, path_part, 1, Effect::Pause(Some((arrive, resumed))));
        Pause { reached, resume }
    }

    /// Forgets all rules.
    pub fn heal(&self) {
        self.rules.lock().clear();
    }

    /// Does what a minute does to the locks of a statement that was killed.
    pub async fn lapse_locks(&self) {
        for path in self.paths("/table-lock-").await {
            self.objects.delete(&Path::parse(path).unwrap()).await.unwrap();
        }
    }

    /// The requests since the last call, with their paths.
    pub fn take_requests(&self) -> Vec<(Request, String)> {
        std::mem::take(&mut self.requests.lock())
    }

    /// How many requests `work` makes if each takes 30 ms, and how many of them wait for another.
    pub async fn requests_and_round_trips(&self, work: impl Future) -> (usize, usize) {
        self.take_requests();
        *self.round_trips.lock() = Some(0);
        work.await;
        (self.take_requests().len(), self.round_trips.lock().take().unwrap())
    }

    /// The paths of all objects that have `path_part`, sorted.
    pub async fn paths(&self, path_part: &str) -> Vec<String> {
        let paths = self.objects.list(None).map_ok(|meta| meta.location.to_string());
        let paths: Vec<_> = paths.try_collect().await.unwrap();
        paths.into_iter().filter(|path| path.contains(path_part)).collect()
    }

    fn add(&self, request: Request, path_part: &str, times: usize, effect: Effect) {
        self.rules.lock().push(Rule { request, path_part: path_part.to_owned(), times, effect });
    }

    /// Applies the first rule that matches. Returns whether the reply is to be lost.
    async fn admit(&self, request: Request, path: &Path) -> Result<bool> {
        self.requests.lock().push((request, path.to_string()));
        let earlier = *self.round_trips.lock();
        if let Some(earlier) = earlier {
            tokio::time::sleep(Duration::from_millis(30)).await;
            let mut longest = self.round_trips.lock();
            *longest = longest.map(|longest| longest.max(earlier + 1));
        }
        let held = {
            let mut rules = self.rules.lock();
            let matches = |rule: &&mut Rule| {
                rule.times > 0 && rule.request == request && path.as_ref().contains(&rule.path_part)
            };
            let Some(rule) = rules.iter_mut().find(matches) else { return Ok(false) };
            rule.times -= 1;
            match &mut rule.effect {
                Effect::Fail => return Err(failure("injected failure")),
                Effect::LoseReply => return Ok(true),
                Effect::Pause(channels) => channels.take().unwrap(),
            }
        };
        held.0.send(()).unwrap();
        held.1.await.map_err(|_| failure("never resumed")).map(|()| false)
    }
}

pub fn failure(message: &str) -> object_store::Error {
    object_store::Error::Generic { store: "test", source: message.into() }
}

impl fmt::Display for TestStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TestStore")
    }
}

/// To the rules, each of its parts is a put of `upload`, and its abort a delete of that.
#[derive(Debug)]
struct TestUpload(Box<dyn MultipartUpload>, TestStore);

#[async_trait]
impl MultipartUpload for TestUpload {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        let (put, store) = (self.0.put_part(part), self.1.clone());
        Box::pin(async move {
            store.admit(Request::Put, &Path::from("upload")).await?;
            put.await
        })
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.0.complete().await
    }

    async fn abort(&mut self) -> Result<()> {
        self.1.admit(Request::Delete, &Path::from("upload")).await?;
        self.0.abort().await
    }
}

#[async_trait]
impl ObjectStore for TestStore {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        let loses_reply = self.admit(Request::Put, path).await?;
        let options = if self.ignores_conditions { PutOptions::default() } else { options };
        let result = self.objects.put_opts(path, payload, options).await?;
        if loses_reply { Err(failure("timed out")) } else { Ok(result) }
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.admit(Request::Put, path).await?;
        let upload = self.objects.put_multipart_opts(path, options).await?;
        Ok(Box::new(TestUpload(upload, self.clone())))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.admit(Request::Get, path).await?;
        self.objects.get_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let admitted = paths.and_then(move |path| {
            let store = store.clone();
            async move { store.admit(Request::Delete, &path).await.map(|_| path) }
        });
        self.objects.delete_stream(admitted.boxed())
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (store, prefix) = (self.clone(), prefix.cloned().unwrap_or_default());
        let listing = async move {
            store.admit(Request::List, &prefix).await.map(|_| store.objects.list(Some(&prefix)))
        };
        listing.try_flatten_stream().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.admit(Request::List, &prefix.cloned().unwrap_or_default()).await?;
        self.objects.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        if self.loses_copies { Ok(()) } else { self.objects.copy_opts(from, to, options).await }
    }
}
