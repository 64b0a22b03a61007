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
    CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::WebPkiClientVerifier,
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

/// Who holds a set of keys.
#[derive(Clone, Copy, Debug)]
pub enum Role {
    Coordinator,
    Worker,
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
    /// Reads a role's folder, and checks that its files parse, fit each other and fit the role.
    pub fn load(folder: &Path, role: Role) -> Result<Self, KeysError> {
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
        let roots = keys.roots().map_err(|reason| unusable(AUTHORITY_FILE, reason))?;
        let chain =
            certificates(&keys.certificate).map_err(|reason| unusable(CERTIFICATE_FILE, reason))?;
        let key = PrivateKeyDer::from_pem_slice(keys.key.as_bytes()).map_err(|_| {
            unusable(KEY_FILE, "it holds no unencrypted PEM private key".to_owned())
        })?;
        if let Some(reason) = role.objection(&chain, roots) {
            return Err(unusable(CERTIFICATE_FILE, reason));
        }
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

    pub(crate) fn coordinator_verifier(&self) -> Result<Arc<dyn ServerCertVerifier>, String> {
        Ok(Arc::new(CoordinatorVerifier::new(self.roots()?)))
    }

    fn roots(&self) -> Result<Arc<RootCertStore>, String> {
        let mut roots = RootCertStore::empty();
        for certificate in certificates(&self.authority)? {
            roots.add(certificate).map_err(|error| error.to_string())?;
        }
        Ok(roots.into())
    }
}

impl Role {
    /// Why no peer would take this chain. Its issuer is left to the peer, whose authority may be
    /// another.
    fn objection(self, chain: &[CertificateDer<'_>], roots: Arc<RootCertStore>) -> Option<String> {
        let ((leaf, rest), now) = (chain.split_first()?, UnixTime::now());
        let (error, folder) = match self {
            Self::Coordinator => {
                let verifier = CoordinatorVerifier::new(roots);
                (
                    verifier.verify_server_cert(leaf, rest, &anywhere(), &[], now).err(),
                    "coordinator",
                )
            }
            Self::Worker => {
                let verifier =
                    WebPkiClientVerifier::builder_with_provider(roots, provider().into());
                (verifier.build().ok()?.verify_client_cert(leaf, rest, now).err(), "worker")
            }
        };
        let rustls::Error::InvalidCertificate(error) = error? else { return None };
        match error {
            CertificateError::InvalidPurposeContext { .. } => {
                Some(format!("it is not a {folder}'s certificate; pass the {folder}/ folder"))
            }
            CertificateError::ExpiredContext { .. } => {
                Some("it has expired; make new keys with `cem-trial certs`".to_owned())
            }
            _ => None,
        }
    }
}

fn anywhere() -> ServerName<'static> {
    ServerName::try_from(COORDINATOR_NAME).expect("a valid DNS name")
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

impl CoordinatorVerifier {
    fn new(roots: Arc<RootCertStore>) -> Self {
        let verifier = WebPkiServerVerifier::builder_with_provider(roots, provider().into());
        Self(verifier.build().expect("there is at least one root"))
    }
}

impl ServerCertVerifier for CoordinatorVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        dialled: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let verify = |name: &_| self.0.verify_server_cert(leaf, chain, name, ocsp, now);
        verify(&anywhere()).or_else(|_| verify(dialled))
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
