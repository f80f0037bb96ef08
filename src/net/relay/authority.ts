import { generateKeyPairSync, type KeyObject, randomBytes, sign, X509Certificate } from "node:crypto";
import { AsnConvert, OctetString } from "@peculiar/asn1-schema";
import * as x509 from "@peculiar/asn1-x509";

const DAY_MS = 86_400_000;
/** Clients refuse a server's certificate that is valid for much longer. */
const VALID_DAYS = 365;
const COMMON_NAME = "2.5.4.3";
const ECDSA_WITH_SHA256 = new x509.AlgorithmIdentifier({ algorithm: "1.2.840.10045.4.3.2" });
/** A pattern such as `*.example.com` covers names without end. */
const KEPT_CERTIFICATES = 256;

const newKeys = () => generateKeyPairSync("ec", { namedCurve: "P-256" });

const nameOf = (text: string): x509.Name =>
  new x509.Name([
    new x509.RelativeDistinguishedName([
      new x509.AttributeTypeAndValue({ type: COMMON_NAME, value: new x509.AttributeValue({ utf8String: text }) }),
    ]),
  ]);

const extension = (extnID: string, value: object, critical = false): x509.Extension =>
  new x509.Extension({ extnID, critical, extnValue: new OctetString(AsnConvert.serialize(value)) });

const subtrees = (names: Partial<x509.GeneralName>[]): x509.GeneralSubtrees =>
  new x509.GeneralSubtrees(names.map((name) => new x509.GeneralSubtree({ base: new x509.GeneralName(name) })));

/** A certificate authority for one run. Its key is never stored, and clients accept it for the given domains only. */
export class RunAuthority {
  /** In PEM. */
  readonly certificate: string;
  private readonly keys = newKeys();
  private readonly keyId = randomBytes(20);
  private readonly name = nameOf(`actplane run ${this.keyId.toString("hex", 0, 8)}`);
  private readonly serverKeys = newKeys();
  private readonly issued = new Map<string, string>();

  /** Each domain stands for itself and the names under it. */
  constructor(domains: string[]) {
    const constraints = new x509.NameConstraints({
      permittedSubtrees: subtrees(domains.map((dNSName) => ({ dNSName }))),
      excludedSubtrees: subtrees([{ iPAddress: "0.0.0.0/0" }, { iPAddress: "::/0" }]),
    });
    this.certificate = this.issue(this.name, this.keys.publicKey, [
      extension(x509.id_ce_basicConstraints, new x509.BasicConstraints({ cA: true, pathLenConstraint: 0 }), true),
      extension(x509.id_ce_keyUsage, new x509.KeyUsage(x509.KeyUsageFlags.keyCertSign), true),
      extension(x509.id_ce_subjectKeyIdentifier, new x509.SubjectKeyIdentifier(this.keyId)),
      extension(x509.id_ce_nameConstraints, constraints, true),
    ]);
  }

  /** A server's certificate and key, in PEM. */
  identityFor(dNSName: string): { cert: string; key: string } {
    if (this.issued.size > KEPT_CERTIFICATES) this.issued.clear();
    const cert = this.issued.getOrInsertComputed(dNSName, () =>
      this.issue(nameOf("actplane relay"), this.serverKeys.publicKey, [
        extension(x509.id_ce_keyUsage, new x509.KeyUsage(x509.KeyUsageFlags.digitalSignature), true),
        extension(x509.id_ce_extKeyUsage, new x509.ExtendedKeyUsage([x509.id_kp_serverAuth])),
        extension(x509.id_ce_subjectAltName, new x509.SubjectAlternativeName([new x509.GeneralName({ dNSName })])),
        extension(
          x509.id_ce_authorityKeyIdentifier,
          new x509.AuthorityKeyIdentifier({ keyIdentifier: new x509.KeyIdentifier(this.keyId) }),
        ),
      ]),
    );
    return { cert, key: this.serverKeys.privateKey.export({ type: "pkcs8", format: "pem" }) };
  }

  private issue(subject: x509.Name, publicKey: KeyObject, extensions: x509.Extension[]): string {
    const now = Date.now();
    const tbsCertificate = new x509.TBSCertificate({
      version: x509.Version.v3,
      // The first byte keeps the number positive, with no zero before it.
      serialNumber: Uint8Array.of(1, ...randomBytes(15)).buffer,
      signature: ECDSA_WITH_SHA256,
      issuer: this.name,
      validity: new x509.Validity({ notBefore: new Date(now - DAY_MS), notAfter: new Date(now + VALID_DAYS * DAY_MS) }),
      subject,
      subjectPublicKeyInfo: AsnConvert.parse(
        publicKey.export({ type: "spki", format: "der" }),
        x509.SubjectPublicKeyInfo,
      ),
      extensions: new x509.Extensions(extensions),
    });
    const signature = sign("sha256", Buffer.from(AsnConvert.serialize(tbsCertificate)), this.keys.privateKey);
    const certificate = new x509.Certificate({
      tbsCertificate,
      signatureAlgorithm: ECDSA_WITH_SHA256,
      signatureValue: Uint8Array.from(signature).buffer,
    });
    return new X509Certificate(Buffer.from(AsnConvert.serialize(certificate))).toString();
  }
}
