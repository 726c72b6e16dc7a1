# A Compute Engine node image: the site's own image with Slurm, plus Muster.
#
#   make deb
#   packer init packaging/packer
#   packer build -var project=PROJECT -var zone=ZONE -var source_image=IMAGE packaging/packer

packer {
  required_plugins {
    googlecompute = {
      source  = "github.com/hashicorp/googlecompute"
      version = ">= 1.1.0"
    }
  }
}

variable "project" {
  type = string
}

variable "zone" {
  type = string
}

variable "source_image" {
  type        = string
  description = "An image that already runs slurmd, with the system that the packages were built on."
}

variable "image_family" {
  type    = string
  default = "muster-node"
}

variable "package_type" {
  type        = string
  default     = "deb"
  description = "deb or rpm."
}

variable "config" {
  type        = string
  default     = ""
  description = "The nodes' muster.conf. The default is conf/node.conf, which leaves the hub's address to metadata."
}

variable "keep_keys" {
  type        = bool
  default     = false
  description = "Leave the source image's MUNGE key and cluster key in the new image."
}

locals {
  top      = "${path.root}/../.."
  built    = "${local.top}/build/packages"
  stage    = "/var/tmp/muster-packer"
  packages = fileset(local.built, "muster-{agent,plugin-slurm}*.${var.package_type}")
}

source "googlecompute" "node" {
  project_id                = var.project
  zone                      = var.zone
  source_image              = var.source_image
  image_family              = var.image_family
  image_name                = "${var.image_family}-${formatdate("YYYYMMDD-hhmmss", timestamp())}"
  ssh_username              = "packer"
  ssh_clear_authorized_keys = true
}

build {
  sources = ["source.googlecompute.node"]

  provisioner "shell" {
    inline = ["mkdir ${local.stage}"]
  }

  provisioner "file" {
    sources     = concat(["${local.top}/scripts/bake-image"], [for name in local.packages : "${local.built}/${name}" if length(regexall("dbgsym", name)) == 0])
    destination = "${local.stage}/"
  }

  provisioner "file" {
    source      = var.config != "" ? var.config : "${local.top}/conf/node.conf"
    destination = "${local.stage}/muster.conf"
  }

  provisioner "shell" {
    inline = [
      "sudo bash ${local.stage}/bake-image --this-machine ${var.keep_keys ? "--keep-keys" : ""} --config ${local.stage}/muster.conf ${local.stage}/*.${var.package_type}",
      "rm -r ${local.stage}",
    ]
  }
}
