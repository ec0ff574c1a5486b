//! Clients for S3, Google Cloud Storage and Azure, set up by each one's environment variables.

use std::str::FromStr;
use std::sync::Arc;

use async_trait::async_trait;
use headwater_base::{Error, Result};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as S3Key, AwsCredential};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{CredentialProvider, ObjectStore, StaticCredentialProvider};
use url::Url;

use super::patience::PatientConnector;
use crate::storage::secrets::redacted;

/// Makes the client of each bucket that a warehouse comes to use.
#[derive(Clone, derive_more::Debug)]
// The settings' own `Debug` prints the secret key.
#[debug("Connector")]
pub struct Connector {
    pub s3: AmazonS3Builder,
    /// Whether `s3` was given [`NoCredentials`], which would outrank keys that it gets later.
    had_no_credentials: bool,
    options: Vec<(String, String)>,
}

impl Connector {
    pub fn from_env() -> Self {
        let s3 = AmazonS3Builder::from_env().with_http_connector(PatientConnector);
        // AWS's own tools honour this variable, and `object_store` does not.
        let has_no_instance = std::env::var("AWS_EC2_METADATA_DISABLED")
            .is_ok_and(|value| value.eq_ignore_ascii_case("true"));
        let had_no_credentials = has_no_instance && !names_credentials(&s3);
        let s3 = if had_no_credentials { s3.with_credentials(Arc::new(NoCredentials)) } else { s3 };
        Self { s3, had_no_credentials, options: Vec::new() }
    }

    /// Sets one of `object_store`'s settings, for each kind of store that has it.
    pub fn with_option(mut self, key: &str, value: String) -> Self {
        let key = key.to_lowercase();
        if let Ok(known) = key.parse() {
            self.s3 = self.s3.with_config(known, &value);
        }
        self.options.push((key, value));
        self
    }

    /// Refuses an option that no store knows, since a misspelt key would mean another identity.
    pub fn check(&self) -> Result<()> {
        let is_known = |key: &str| {
            key.parse::<S3Key>().is_ok()
                || key.parse::<GoogleConfigKey>().is_ok()
                || key.parse::<AzureConfigKey>().is_ok()
        };
        self.options.iter().find(|(key, _)| !is_known(key)).map_or(Ok(()), |(key, _)| {
            let advice = "no object store has it: use a name such as aws_access_key_id";
            Err(Error::invalid(advice).in_option(key))
        })
    }

    fn options_of<Key: FromStr>(&self) -> impl Iterator<Item = (Key, &String)> {
        self.options.iter().filter_map(|(key, value)| Some((key.parse().ok()?, value)))
    }

    fn s3(&self) -> Result<AmazonS3Builder> {
        let (s3, setting) = (checked(self.s3.clone())?, |key| self.s3.get_config_value(&key));
        let keys = setting(S3Key::AccessKeyId).zip(setting(S3Key::SecretAccessKey));
        let Some((key_id, secret_key)) = keys.filter(|_| self.had_no_credentials) else {
            return Ok(s3);
        };
        let keys = AwsCredential { key_id, secret_key, token: setting(S3Key::Token) };
        Ok(s3.with_credentials(Arc::new(StaticCredentialProvider::new(keys))))
    }

    /// A client for `scheme://bucket`. It sends no request yet.
    pub fn connect(&self, authority: &str) -> Result<Arc<dyn ObjectStore>> {
        fn shared(store: impl ObjectStore) -> Arc<dyn ObjectStore> {
            Arc::new(store)
        }
        let store = match authority.split_once("://").unwrap_or_default().0 {
            "s3" | "s3a" => self.s3()?.with_url(authority).build().map(shared),
            "gs" => {
                let google = GoogleCloudStorageBuilder::from_env().with_url(authority);
                let google = self.options_of().fold(google, |b, (k, v)| b.with_config(k, v));
                google.with_http_connector(PatientConnector).build().map(shared)
            }
            "az" | "abfs" | "abfss" => {
                let azure = MicrosoftAzureBuilder::from_env().with_url(authority);
                let azure = self.options_of().fold(azure, |b, (k, v)| b.with_config(k, v));
                azure.get_config_value(&AzureConfigKey::Endpoint).map(endpoint).transpose()?;
                azure.with_http_connector(PatientConnector).build().map(shared)
            }
            other => {
                return Err(Error::unsupported(format!(
                    "{other}:// is not supported: use a local path, s3://, gs:// or az://"
                )));
            }
        };
        store
            .map_err(|cause| Error::invalid(format!("cannot use {authority}: {}", redacted(cause))))
    }
}

fn names_credentials(s3: &AmazonS3Builder) -> bool {
    let sources = [
        S3Key::AccessKeyId,
        S3Key::SecretAccessKey,
        S3Key::WebIdentityTokenFile,
        S3Key::ContainerCredentialsRelativeUri,
        S3Key::ContainerCredentialsFullUri,
    ];
    sources.iter().any(|key| s3.get_config_value(key).is_some())
}

/// Refuses the settings on which the client would panic with its first request.
fn checked(s3: AmazonS3Builder) -> Result<AmazonS3Builder> {
    for key in [S3Key::AccessKeyId, S3Key::Token, S3Key::Region] {
        if s3.get_config_value(&key).is_some_and(|v| !v.bytes().all(|b| b.is_ascii_graphic())) {
            let name = key.as_ref().to_uppercase();
            return Err(Error::invalid(format!("{name} has a space or a special character")));
        }
    }
    let named =
        [S3Key::S3Endpoint, S3Key::Endpoint].iter().find_map(|key| s3.get_config_value(key));
    // Whoever spells out `http://` means it.
    Ok(match named.map(endpoint).transpose()? {
        Some(url) if url.scheme() == "http" => s3.with_allow_http(true),
        _ => s3,
    })
}

fn endpoint(text: String) -> Result<Url> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_graphic());
    let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.filter(|_| is_plain).ok_or_else(|| {
        Error::invalid("the object store's endpoint must be a URL such as https://host:9000")
    })
}

/// Stands in for the instance metadata service where that is switched off.
#[derive(Debug)]
struct NoCredentials;

#[async_trait]
impl CredentialProvider for NoCredentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let advice = "there are no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
                      or AWS_SKIP_SIGNATURE=true for a public bucket";
        Err(object_store::Error::Generic { store: "S3", source: advice.into() })
    }
}
