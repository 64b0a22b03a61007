//! Mutual TLS: making a fleet's keys, and loading one role's.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    sign::CertifiedKey,
};
use tonic::transport::{Certificate, Identity, ServerTlsConfig};

/// A certificate for this name is the coordinator's at whatever address it is reached.
pub const COORDINATOR_NAME: &str = "coordinator.cem-trial.invalid";

/// The files of a role's folder, as in a Kubernetes TLS secret.
pub const AUTHORITY_FILE: &str = "ca.crt";
pub const CERTIFICATE_FILE: &str = "tls.crt";
pub const KEY_FILE: &str = "tls.key";

/// One role's keys, as PEM.
#[derive(Clone)]
pub struct Keys {
    pub authority: String,
    pub certificate: String,
    pub key: String,
}

/// The keys of both roles, under an authority whose own key is thrown away.
pub struct FleetKeys {
    pub coordinator: Keys,
    pub worker: Keys,
}

#[derive(Debug, thiserror::Error)]
pub enum KeysError {
    #[error("cannot read {}; --tls takes a folder that `cem-trial certs` wrote", .path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("{} is not usable: {reason}", .path.display())]
    Unusable { path: PathBuf, reason: String },
}

impl FleetKeys {
    pub fn generate(valid_for: Duration) -> Result<Self, rcgen::Error> {
        // Valid from yesterday, for machines whose clocks are behind.
        let now = SystemTime::now();
        let params = |common_name: &str, names: Vec<String>| {
            let mut params = CertificateParams::new(names)?;
            params.distinguished_name.push(DnType::CommonName, common_name);
            params.not_before = (now - Duration::from_hours(24)).into();
            params.not_after = (now + valid_for).into();
            Ok::<_, rcgen::Error>(params)
        };

        let mut authority = params("cem-trial authority", Vec::new())?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority_key = KeyPair::generate()?;
        let authority_pem = authority.self_signed(&authority_key)?.pem();
        let issuer = Issuer::new(authority, authority_key);

        let issue = |common_name, names, purpose| {
            let mut params = params(common_name, names)?;
            params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
            params.extended_key_usages = vec![purpose];
            params.use_authority_key_identifier_extension = true;
            let key = KeyPair::generate()?;
            Ok::<_, rcgen::Error>(Keys {
                authority: authority_pem.clone(),
                certificate: params.signed_by(&key, &issuer)?.pem(),
                key: key.serialize_pem(),
            })
        };
        let names = vec![COORDINATOR_NAME.to_owned()];
        Ok(Self {
            coordinator: issue(
                "cem-trial coordinator",
                names,
                ExtendedKeyUsagePurpose::ServerAuth,
            )?,
            worker: issue("cem-trial worker", Vec::new(), ExtendedKeyUsagePurpose::ClientAuth)?,
        })
    }
}

impl Keys {
    /// Reads a role's folder, and checks that each file parses and that the key fits.
    pub fn load(folder: &Path) -> Result<Self, KeysError> {
        let read = |name| {
            let path = folder.join(name);
            match fs::read_to_string(&path) {
                Ok(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
                Err(source) => Err(KeysError::Unreadable { path, source }),
            }
        };
        let unusable =
            |name, reason: String| KeysError::Unusable { path: folder.join(name), reason };
        let keys = Self {
            authority: read(AUTHORITY_FILE)?,
            certificate: read(CERTIFICATE_FILE)?,
            key: read(KEY_FILE)?,
        };
        keys.authority_verifier().map_err(|reason| unusable(AUTHORITY_FILE, reason))?;
        let chain =
            certificates(&keys.certificate).map_err(|reason| unusable(CERTIFICATE_FILE, reason))?;
        let key = PrivateKeyDer::from_pem_slice(keys.key.as_bytes()).map_err(|_| {
            unusable(KEY_FILE, "it holds no unencrypted PEM private key".to_owned())
        })?;
        CertifiedKey::from_der(chain, key, &provider()).map_err(|error| {
            unusable(KEY_FILE, format!("it does not fit {CERTIFICATE_FILE} ({error})"))
        })?;
        Ok(keys)
    }

    /// The coordinator's side: only clients with a certificate from the authority get in.
    pub fn server_config(&self) -> ServerTlsConfig {
        ServerTlsConfig::new()
            .identity(self.identity())
            .client_ca_root(Certificate::from_pem(&self.authority))
            .timeout(Duration::from_secs(10))
    }

    pub(crate) fn identity(&self) -> Identity {
        Identity::from_pem(&self.certificate, &self.key)
    }

    pub(crate) fn authority_verifier(&self) -> Result<Arc<dyn ServerCertVerifier>, String> {
        let mut roots = RootCertStore::empty();
        for certificate in certificates(&self.authority)? {
            roots.add(certificate).map_err(|error| error.to_string())?;
        }
        let verifier =
            WebPkiServerVerifier::builder_with_provider(roots.into(), provider().into()).build();
        Ok(Arc::new(CoordinatorVerifier(verifier.map_err(|error| error.to_string())?)))
    }
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => Err("it holds no PEM certificate".to_owned()),
    }
}

/// The usual checks, for the host that was dialled or else for [`COORDINATOR_NAME`].
#[derive(Debug)]
struct CoordinatorVerifier(Arc<WebPkiServerVerifier>);

impl ServerCertVerifier for CoordinatorVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        dialled: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let verify = |name| self.0.verify_server_cert(leaf, chain, name, ocsp, now);
        let anywhere = ServerName::try_from(COORDINATOR_NAME).expect("a valid DNS name");
        verify(&anywhere).or_else(|_| verify(dialled))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
