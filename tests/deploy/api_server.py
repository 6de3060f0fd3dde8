"""A real kube-apiserver and its etcd, on loopback. Nothing schedules or runs a pod."""

import json
import secrets
import subprocess
from contextlib import ExitStack, contextmanager

import yaml

from runmeter.local.process import Process
from runmeter.local.server import HOST, free_port
from tests.deploy.programs import conda_program


class Cluster:
    def __init__(self, folder):
        self.environment = {"KUBECONFIG": str(folder / "kubeconfig"), "HOME": str(folder)}

    def kubectl(self, *arguments, objects=()):
        return subprocess.run(
            [conda_program("kubectl"), *arguments],
            input=yaml.safe_dump_all(objects),
            env=self.environment,
            capture_output=True,
            text=True,
        )

    def apply(self, objects, *options):
        done = self.kubectl("apply", "--filename=-", *options, objects=objects)
        assert done.returncode == 0, done.stderr


@contextmanager
def running_cluster(folder, certificates):
    etcd, peers, port, token = free_port(), free_port(), free_port(), secrets.token_hex(16)
    pem = certificates.server(folder / "server.pem")
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    server = {
        "server": f"https://{HOST}:{port}",
        "certificate-authority": str(certificates.ca_file),
    }
    kubeconfig = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
    cluster = Cluster(folder)

    with ExitStack() as cleanup:

        def start(name, **flags):
            options = [f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items()]
            command = [conda_program(name), *options]
            process = Process(name, command, log_path=folder / f"{name}.log", cwd=folder, env={})
            cleanup.callback(process.kill)
            return process

        start(
            "etcd",
            listen_client_urls=f"http://{HOST}:{etcd}",
            advertise_client_urls=f"http://{HOST}:{etcd}",
            listen_peer_urls=f"http://{HOST}:{peers}",
            initial_advertise_peer_urls=f"http://{HOST}:{peers}",
            initial_cluster=f"default=http://{HOST}:{peers}",
        )
        start(
            "kube-apiserver",
            etcd_servers=f"http://{HOST}:{etcd}",
            bind_address=HOST,
            advertise_address=HOST,
            endpoint_reconciler_type="none",
            secure_port=port,
            tls_cert_file=pem,
            tls_private_key_file=pem,
            token_auth_file="tokens",
            authorization_mode="RBAC",
            service_account_key_file=pem,
            service_account_signing_key_file=pem,
            service_account_issuer=server["server"],
            service_cluster_ip_range="10.0.0.0/24",
            # No controller makes a namespace's default account.
            disable_admission_plugins="ServiceAccount",
        ).wait_until(lambda: cluster.kubectl("get", "--raw=/readyz").returncode == 0)
        yield cluster
