"""Reading STL files with a third-party reader."""

import re

import trimesh

SPHERE_EULER_NUMBER = 2


def read_stl(path):
    return trimesh.load_mesh(path)


def read_stls(directory):
    """Return the meshes of a result's teeth and implants, in order of label."""
    matches = {
        path: re.fullmatch(r"(?:.*_)?(?<!pulp_)(\d+)(\+.*mm)?", path.stem) for path in directory.glob("stl/*.stl")
    }
    paths = {int(match[1]): path for path, match in matches.items() if match}
    return {number: read_stl(paths[number]) for number in sorted(paths)}


def is_closed_genus_zero(mesh):
    """Return whether a mesh is closed, wound outwards and of genus 0."""
    is_closed = mesh.is_watertight and mesh.is_winding_consistent
    return is_closed and mesh.volume > 0 and mesh.euler_number == SPHERE_EULER_NUMBER
