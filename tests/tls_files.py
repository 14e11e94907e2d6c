"""Makes certificates with certtool, under the names that bioqd, libnbd and qemu look for."""

import shutil

from harness import run


def issue(folder, role, template, authority=None):
    folder.mkdir(exist_ok=True)
    key, certificate = folder / f"{role}-key.pem", folder / f"{role}-cert.pem"
    (folder / "template").write_text(template)
    run("certtool", "--generate-privkey", "--key-type=ecdsa", f"--outfile={key}")
    signing = ["--generate-self-signed"]
    if authority:
        signing = ["--generate-certificate", *signed_by(authority)]
        shutil.copy(authority / "ca-cert.pem", folder)
    run("certtool", *signing, f"--load-privkey={key}", f"--template={folder}/template",
        f"--outfile={certificate}")
    return folder


def signed_by(authority):
    return [f"--load-ca-certificate={authority}/ca-cert.pem",
            f"--load-ca-privkey={authority}/ca-key.pem"]


def make_authority(folder):
    return issue(folder, "ca", f"cn = {folder.name}\nca\ncert_signing_key\ncrl_signing_key\n")


def make_server(folder, authority):
    return issue(folder, "server", "cn = localhost\ndns_name = localhost\nip_address = 127.0.0.1\n"
                 "tls_www_server\nsigning_key\n", authority)


def make_client(folder, authority, name, extra="tls_www_client"):
    return issue(folder, "client", f"cn = {name}\nsigning_key\n{extra}\n", authority)


def revoke(client, authority, server):
    (server / "template").write_text("crl_next_update = 30\ncrl_number = 1\n")
    run("certtool", "--generate-crl", *signed_by(authority), f"--template={server}/template",
        f"--load-certificate={client}/client-cert.pem", f"--outfile={server}/ca-crl.pem")
