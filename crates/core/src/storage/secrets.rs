//! Keeps credentials out of the messages that reach users and logs.

use std::fmt::Display;

use headwater_base::{Error, Result};
use itertools::Itertools;

/// Refuses a URL with a password or a signature, since every path below it would show them.
pub fn check_has_no_secret(url: &str) -> Result<()> {
    let Some((scheme, rest)) = url.split_once("://") else { return Ok(()) };
    // A secret key may have a slash, so the `@` can come after what looks like the bucket.
    let has_password =
        rest.contains('@') && rest.split('/').next().is_some_and(|s| s.contains(':'));
    let has_query = rest.split_once('?').is_some_and(|(_, query)| query.contains('='));
    match has_password || has_query {
        true => Err(Error::invalid(format!(
            "a {scheme}:// URL cannot hold credentials or a query: give them in the store's \
             environment variables"
        ))),
        false => Ok(()),
    }
}

/// What a store's client reports, less the parts that can hold a credential.
pub fn redacted(cause: impl Display) -> String {
    without_request(cause.to_string()).split(' ').map(without_secrets).join(" ")
}

/// A server that rejects a signature or a token quotes the whole request in its XML.
fn without_request(text: String) -> String {
    let Some((before, xml)) = text.split_once("<?xml").or_else(|| text.split_once("<Error")) else {
        return text;
    };
    let element = |name| xml.split_once(&format!("<{name}>"))?.1.split('<').next();
    format!("{before}{}", ["Code", "Message"].into_iter().filter_map(element).join(": "))
}

/// A word that is a URL loses its password and its query.
fn without_secrets(word: &str) -> String {
    let Some((scheme, rest)) = word.split_once("://") else { return word.to_owned() };
    let rest = rest.split('?').next().unwrap_or_default();
    let authority = rest.split('/').next().unwrap_or_default();
    let password = authority.rfind('@').filter(|at| authority[..*at].contains(':'));
    format!("{scheme}://{}", &rest[password.map_or(0, |at| at + 1)..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_keeps_its_reason_and_loses_its_secrets() {
        let report = "GET http://me:hush@127.0.0.1:9/b/k?sig=hush failed: <?xml version=\"1.0\"?>\
            <Error><Code>ExpiredToken</Code><Message>It has expired.</Message>\
            <Token-0>hush</Token-0></Error>";
        let expected = "GET http://127.0.0.1:9/b/k failed: ExpiredToken: It has expired.";
        assert_eq!(redacted(report), expected);
    }

    #[test]
    fn only_urls_with_secrets_are_refused() {
        for url in ["s3://id:hush@b/w", "s3://id:12/hush@b/w", "az://c/w?sv=1&sig=hush"] {
            assert!(!check_has_no_secret(url).unwrap_err().to_string().contains("hush"));
        }
        for url in ["abfs://c@a.dfs.core.windows.net/w", "s3://b/p=a@b/x:y", "/tmp/a?b=c"] {
            check_has_no_secret(url).unwrap();
        }
    }
}
