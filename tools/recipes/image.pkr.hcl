# Installs Braid into a machine image, and leaves it off. Put this beside the file that has your source.
build {
  sources = ["source.alicloud-ecs.gpu"]

  provisioner "file" {
    source      = "dist/"
    destination = "/tmp"
  }

  provisioner "shell" {
    inline = [
      "cd /tmp && sha256sum --check SHA256SUMS",
      "dnf install -y /tmp/braid-nccl-*.rpm",
      "braid doctor",
    ]
  }
}
