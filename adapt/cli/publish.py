"""`python -m adapt publish ...`"""

import argparse
import getpass
import os

from huggingface_hub import SpaceHardware

from adapt.errors import Refusal
from adapt.models.pack import open_pack
from adapt.publishing import repository, space
from adapt.publishing.space import PASSWORD
from adapt.publishing.space_files import ZERO_GPU


def add_commands(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="WHAT")
    pack = commands.add_parser("pack", help="upload a pack, for --pack OWNER/REPO")
    pack.add_argument("folder", help="the pack")
    pack.add_argument("--public", action="store_true", help="Default: only you can load it.")
    app = commands.add_parser("space", help="host this clone of the app")
    app.add_argument(
        "--hardware",
        choices=[hardware.value for hardware in SpaceHardware],
        metavar="NAME",
        help=f"Such as cpu-basic or t4-small. A new Space gets the free {ZERO_GPU} (ZeroGPU).",
    )
    app.add_argument("--private", action="store_true", help="A new Space is otherwise public.")
    app.add_argument("--password", action="store_true", help=f"From {PASSWORD}, or asked for.")
    app.add_argument("--pack", help="A public pack on the Hub, to offer as the default.")
    for sub, command in ((pack, _publish_pack), (app, _publish_space)):
        sub.add_argument("repository", help="OWNER/NAME")
        sub.add_argument("--replace", action="store_true", help="If it exists, replace its files.")
        sub.set_defaults(command=command)


def _publish_pack(options: argparse.Namespace) -> None:
    files, name = repository.pack_files(open_pack(options.folder)), options.repository
    with repository.opened(name, "model", options.replace) as there:
        if there.exists:
            there.set_private(not options.public)
        else:
            there.api.create_repo(name, private=not options.public)
        there.upload(files, ("sources/", "ges/"))
    print(f"Published. Use it with --pack {name}")


def _publish_space(options: argparse.Namespace) -> None:
    if options.pack and not open_pack(options.pack).repository:
        raise Refusal("A Space loads its pack from the Hub: publish the pack, and name it here.")
    password = os.environ.get(PASSWORD) if options.password else None
    if options.password and not (password := password or getpass.getpass("The Space's password: ")):
        raise Refusal("The password is empty.")
    wanted = space.Space(
        options.repository, options.hardware, options.private, password, options.pack
    )
    space.publish(wanted, options.replace)
