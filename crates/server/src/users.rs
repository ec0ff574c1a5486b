//! Who may log in, and to what.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::Path;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use headwater::{Access, Error, Result};
use itertools::Itertools;
use pgwire::api::auth::sasl::scram::{ScramSecret, gen_salted_password};
use serde::Deserialize;

const ITERATIONS: usize = 4096;
const KEY_BYTES: usize = 32;
const SALT_BYTES: usize = 16;

/// What lets a server check a password that it does not know. Its text is PostgreSQL's.
#[derive(Clone)]
pub struct Verifier {
    iterations: usize,
    salt: Vec<u8>,
    stored_key: Vec<u8>,
    server_key: Vec<u8>,
}

impl Verifier {
    pub fn of(password: &str) -> Result<Self> {
        if password.is_empty() {
            return Err(Error::invalid("the password is empty"));
        }
        let salt = rand::random::<[u8; SALT_BYTES]>().to_vec();
        let salted = gen_salted_password(password, &salt, ITERATIONS).map_err(Error::internal)?;
        match ScramSecret::verifier_from_salted_password(salt, salted, ITERATIONS) {
            ScramSecret::Verifier { salt, iterations, stored_key, server_key } => {
                Ok(Self { iterations, salt, stored_key, server_key })
            }
            ScramSecret::SaltedPassword { .. } => Err(Error::internal("SCRAM gave no verifier")),
        }
    }

    pub(crate) fn into_secret(self) -> ScramSecret {
        let Self { iterations, salt, stored_key, server_key } = self;
        ScramSecret::Verifier { salt, iterations, stored_key, server_key }
    }
}

impl Display for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [salt, stored_key, server_key] =
            [&self.salt, &self.stored_key, &self.server_key].map(|key| BASE64_STANDARD.encode(key));
        write!(f, "SCRAM-SHA-256${}:{salt}${stored_key}:{server_key}", self.iterations)
    }
}

impl FromStr for Verifier {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let parts = text.trim().strip_prefix("SCRAM-SHA-256$")?.split(['$', ':']);
            let (iterations, salt, stored_key, server_key) = parts.collect_tuple()?;
            let key = |text| BASE64_STANDARD.decode(text).ok().filter(|key| key.len() == KEY_BYTES);
            Some(Self {
                iterations: iterations.parse().ok().filter(|count| *count > 0)?,
                salt: BASE64_STANDARD.decode(salt).ok()?,
                stored_key: key(stored_key)?,
                server_key: key(server_key)?,
            })
        };
        // The text is left out, since it may be a password.
        parse()
            .ok_or_else(|| Error::invalid("it is no verifier: make one with `headwater verifier`"))
    }
}

#[derive(Clone)]
pub(crate) struct User {
    pub verifier: Verifier,
    pub access: Access,
}

pub struct Users {
    known: BTreeMap<String, User>,
    /// What the salts of all other names come from.
    secret: String,
}

/// One table of the users' file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    verifier: String,
    #[serde(default)]
    read: Vec<String>,
    #[serde(default)]
    write: Vec<String>,
}

impl Users {
    /// One user, who may do everything.
    pub fn only(name: &str, password: &str) -> Result<Self> {
        let user = User { verifier: Verifier::of(password)?, access: Access::all() };
        Ok(Self::of([(name.to_owned(), user)].into()))
    }

    pub fn load(file: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(file);
        let text = text.map_err(|cause| Error::io("read", file.display(), cause))?;
        Self::parse(&text).map_err(|error| error.context(file.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let entries: BTreeMap<String, Entry> = toml::from_str(text).map_err(|cause| {
            // Its own words may quote the file.
            let before = cause.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            Error::invalid(format!(
                "line {} is not as expected: each user is a [name], with verifier = \"…\" and the \
                 lists read = [\"…\"] and write = [\"…\"]",
                before.matches('\n').count() + 1
            ))
        })?;
        if entries.is_empty() {
            return Err(Error::invalid("it names no user"));
        }
        let user = |(name, Entry { verifier, read, write }): (String, Entry)| {
            let verifier =
                verifier.parse().map_err(|e: Error| e.context(format!("user '{name}'")))?;
            Ok((name, User { verifier, access: Access::default().read(read).write(write) }))
        };
        entries.into_iter().map(user).try_collect().map(Self::of)
    }

    fn of(known: BTreeMap<String, User>) -> Self {
        let secret = known.values().map(|user| &user.verifier).join("");
        Self { known, secret }
    }

    /// A name that is not known gets a user whom no password fits, so that asking tells nothing.
    pub(crate) fn named(&self, name: &str) -> Result<User> {
        let mut salt =
            gen_salted_password(&self.secret, name.as_bytes(), 1).map_err(Error::internal)?;
        salt.truncate(SALT_BYTES);
        let key = || rand::random::<[u8; KEY_BYTES]>().to_vec();
        let verifier =
            Verifier { iterations: ITERATIONS, salt, stored_key: key(), server_key: key() };
        Ok(self.known.get(name).cloned().unwrap_or(User { verifier, access: Access::default() }))
    }
}
