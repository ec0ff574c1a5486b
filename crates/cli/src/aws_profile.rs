//! Takes what the environment leaves open about S3 from the AWS profile, as AWS's own tools do.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::profile::{self, ProfileFileCredentialsProvider};
use aws_config::provider_config::ProviderConfig;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use headwater::HeadwaterBuilder;
use itertools::Itertools;
use object_store::CredentialProvider;
use object_store::aws::{AmazonS3ConfigKey as S3Key, AwsCredential};
use tokio::sync::Mutex;

/// The settings by which a profile leads to credentials.
const SOURCES: [&str; 6] = [
    "aws_access_key_id",
    "credential_process",
    "login_session",
    "role_arn",
    "sso_session",
    "sso_start_url",
];
/// Temporary credentials are renewed this long before they expire.
const MARGIN: Duration = Duration::from_secs(5 * 60);

/// Reads the profile's files. Credentials are fetched only when a bucket is first used.
pub async fn with_aws_profile(builder: HeadwaterBuilder) -> HeadwaterBuilder {
    let (disk, environment, files) = Default::default();
    let loaded = profile::load(&disk, &environment, &files, None).await;
    let setting = |name| loaded.as_ref().ok()?.get(name);
    // A profile that cannot be found or parsed is an error once it is needed, not another identity.
    let is_broken = loaded.as_ref().map_or(true, |all| {
        all.selected_profile() != "default" && all.get_profile(all.selected_profile()).is_none()
    });
    let has_credentials = is_broken || SOURCES.into_iter().any(|name| setting(name).is_some());
    builder.configure_s3(|mut s3| {
        for (key, name) in [(S3Key::Region, "region"), (S3Key::Endpoint, "endpoint_url")] {
            if let (None, Some(value)) = (s3.get_config_value(&key), setting(name)) {
                s3 = s3.with_config(key, value);
            }
        }
        if !has_credentials || s3.get_config_value(&S3Key::AccessKeyId).is_some() {
            return s3;
        }
        let region = s3.get_config_value(&S3Key::Region).unwrap_or_else(|| "us-east-1".into());
        let config = ProviderConfig::without_region()
            .with_region(Some(Region::new(region)))
            .with_behavior_version(Some(BehaviorVersion::latest()));
        let provider = ProfileFileCredentialsProvider::builder().configure(&config).build();
        s3.with_credentials(Arc::new(ProfileCredentials { provider, last: Mutex::default() }))
    })
}

#[derive(derive_more::Debug)]
#[debug("ProfileCredentials")]
struct ProfileCredentials {
    provider: ProfileFileCredentialsProvider,
    last: Mutex<Option<Credentials>>,
}

#[async_trait]
impl CredentialProvider for ProfileCredentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut last = self.last.lock().await;
        let lasts = |c: &Credentials| c.expiry().is_none_or(|end| end > SystemTime::now() + MARGIN);
        let credentials = match last.take().filter(lasts) {
            Some(credentials) => credentials,
            None => self.provider.provide_credentials().await.map_err(|error| explain(&error))?,
        };
        let credentials = last.insert(credentials);
        Ok(Arc::new(AwsCredential {
            key_id: credentials.access_key_id().to_owned(),
            secret_key: credentials.secret_access_key().to_owned(),
            token: credentials.session_token().map(Into::into),
        }))
    }
}

/// The reason is at the end of the SDK's chain of causes.
fn explain(error: &dyn std::error::Error) -> object_store::Error {
    let causes = std::iter::successors(Some(error), |error| error.source()).join(": ");
    let source = format!("the AWS profile gives no credentials: {causes}").into();
    object_store::Error::Generic { store: "S3", source }
}
