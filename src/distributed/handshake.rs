//! What each request to a worker carries: the shared token, the version and the session's settings.

use datafusion::common::Result as DataFusionResult;
use datafusion::config::ConfigOptions;
use headwater_base::{Error, Result};
use subtle::ConstantTimeEq;
use tonic::Status;
use tonic::codegen::http::header::AUTHORIZATION;
use tonic::codegen::http::{HeaderMap, HeaderValue};
use tonic::metadata::MetadataMap;
use url::form_urlencoded;

/// Plans have no stable form, so both ends must run the same release.
const VERSION: &str = env!("CARGO_PKG_VERSION");
const VERSION_HEADER: &str = "headwater-version";
const SETTINGS_HEADER: &str = "headwater-settings";

#[derive(Debug, Clone)]
pub struct Handshake {
    authorization: Option<HeaderValue>,
}

impl Handshake {
    pub fn new(token: Option<&str>) -> Result<Self> {
        let header = |token: &str| {
            let is_plain = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
            let header = HeaderValue::try_from(format!("Bearer {token}")).ok().filter(|_| is_plain);
            let mut header = header.ok_or_else(|| {
                Error::invalid("a worker token is printable ASCII, without spaces and not empty")
            })?;
            // So that `Debug` does not print it.
            header.set_sensitive(true);
            Ok::<_, Error>(header)
        };
        Ok(Self { authorization: token.map(header).transpose()? })
    }

    pub fn has_token(&self) -> bool {
        self.authorization.is_some()
    }

    pub fn sign(&self, mut headers: HeaderMap) -> HeaderMap {
        headers.insert(VERSION_HEADER, HeaderValue::from_static(VERSION));
        headers.extend(self.authorization.clone().map(|value| (AUTHORIZATION, value)));
        headers
    }

    pub fn check(&self, request: &MetadataMap) -> Result<(), Status> {
        let given = |name| request.get(name).map_or(&[][..], |value| value.as_bytes());
        if let Some(expected) = &self.authorization
            && !bool::from(given(AUTHORIZATION.as_str()).ct_eq(expected.as_bytes()))
        {
            return Err(Status::unauthenticated(
                "the token is wrong or missing: give every process the same one, in \
                 HEADWATER_WORKER_TOKEN for the shell, or worker_token on the builder",
            ));
        }
        if given(VERSION_HEADER) != VERSION.as_bytes() {
            let advice = format!("it runs headwater {VERSION}: run the same release everywhere");
            return Err(Status::failed_precondition(advice));
        }
        Ok(())
    }
}

/// Adds the settings that a running plan consults, such as the time zone.
pub fn send_settings(options: &ConfigOptions, headers: &mut HeaderMap) -> Result<()> {
    let defaults = ConfigOptions::new().entries();
    let changed = options.entries().into_iter().filter(|entry| {
        entry.key.starts_with("datafusion.execution.") && !defaults.contains(entry)
    });
    let pairs = changed.filter_map(|entry| Some((entry.key, entry.value?)));
    let text = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    headers.insert(SETTINGS_HEADER, HeaderValue::try_from(text).map_err(Error::internal)?);
    Ok(())
}

pub fn receive_settings(headers: &HeaderMap, options: &mut ConfigOptions) -> DataFusionResult<()> {
    let text = headers.get(SETTINGS_HEADER).map_or(&[][..], HeaderValue::as_bytes);
    form_urlencoded::parse(text).try_for_each(|(key, value)| options.set(&key, &value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_release_is_refused() {
        let handshake = Handshake::new(Some("secret")).unwrap();
        let mut headers = handshake.sign(HeaderMap::new());
        assert!(handshake.check(&MetadataMap::from_headers(headers.clone())).is_ok());
        headers.insert(VERSION_HEADER, HeaderValue::from_static("0.0.0"));
        let refusal = handshake.check(&MetadataMap::from_headers(headers)).unwrap_err();
        assert!(refusal.message().contains("same release"), "{refusal}");
        assert!(!format!("{handshake:?}").contains("secret"));
    }
}
