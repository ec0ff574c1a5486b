//! The server's certificate.

use std::path::Path;
use std::sync::Arc;

use headwater::{Error, Result};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

pub struct Tls {
    pub(crate) acceptor: TlsAcceptor,
    /// As PEM. SCRAM binds a login to it.
    pub(crate) certificate: Vec<u8>,
}

impl Tls {
    /// Both files are PEM. The first may have the certificate's chain after it.
    pub fn load(certificate_file: &Path, key_file: &Path) -> Result<Self> {
        let read =
            |file: &Path| std::fs::read(file).map_err(|e| Error::io("read", file.display(), e));
        let lacks = |file: &Path, what| Error::invalid(format!("{} has no {what}", file.display()));
        let certificate = read(certificate_file)?;
        let chain = CertificateDer::pem_slice_iter(&certificate).collect::<Result<Vec<_>, _>>();
        let chain = chain.ok().filter(|chain| !chain.is_empty());
        let chain = chain.ok_or_else(|| lacks(certificate_file, "certificate in PEM"))?;
        let key = PrivateKeyDer::from_pem_slice(&read(key_file)?)
            .map_err(|_| lacks(key_file, "private key in PEM, without a passphrase"))?;
        let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|cause| Error::invalid(cause).context(certificate_file.display()))?;
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(Self { acceptor: Arc::new(config).into(), certificate })
    }
}
