"""Build the package from `settings.ini`, the project's one configuration file."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup

parser = ConfigParser()
parser.read("settings.ini", encoding="utf-8")
settings = parser["DEFAULT"]

setup(
    name=settings["lib_name"],
    version=settings["version"],
    description=settings["description"],
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    author=settings["author"],
    license=settings["license"],
    keywords=settings["keywords"].split(),
    python_requires=f">={settings['min_python']}",
    # The studies only make the site's pages, and run in a checkout.
    packages=find_packages(include=["fip_nb*"], exclude=["fip_nb.studies"]),
    package_data={"fip_nb.order": ["*.safetensors"], "fip_nb.datasets": ["*.csv"], "fip_nb.show": ["assets/*"]},
    install_requires=settings["requirements"].split(),
    extras_require={
        "dev": settings["dev_requirements"].split(),
        "data": settings["data_requirements"].split(),
        "peers": settings["peer_requirements"].split(),
        "names": settings["names_requirements"].split(),
    },
    entry_points={"nbdev": ["fip_nb = fip_nb._modidx:d"]},
)
