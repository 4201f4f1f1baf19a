"""Draws meshes with Panda3D's software renderer, which needs no GPU, display or system library."""

from functools import cache
from typing import Any

import numpy as np
from panda3d import core

from defect_perception.arrays import Floats
from defect_perception.frame import Pixels
from defect_perception.simulation.mesh import Mesh

_NEAR_M, _FAR_M = 4.0, 2500.0
_VERTEX = np.dtype([("position", "f4", 3), ("colour", "u1", 4), ("uv", "f4", 2)])


class Rasteriser:
    def __init__(self, size: tuple[int, int]) -> None:
        core.load_prc_file_data("", "notify-level-display error")
        self._size = size
        self._engine = core.GraphicsEngine.get_global_ptr()
        selection = core.GraphicsPipeSelection.get_global_ptr()
        pipe = selection.make_pipe("TinyOffscreenGraphicsPipe", "p3tinydisplay")
        properties = core.FrameBufferProperties()
        properties.set_rgb_color(True)
        properties.set_depth_bits(1)
        window, flags = core.WindowProperties.size(*size), core.GraphicsPipe.BF_refuse_window
        self._buffer = self._engine.make_output(pipe, "frame", 0, properties, window, flags)
        self._buffer.set_clear_color_active(True)
        self._picture = core.Texture()
        self._buffer.add_render_texture(self._picture, core.GraphicsOutput.RTM_copy_ram)

        self._root = core.NodePath("scene")
        self._root.set_two_sided(True)
        self._meshes = self._root.attach_new_node("meshes")
        self._lens = core.PerspectiveLens()
        self._camera = self._root.attach_new_node(core.Camera("camera", self._lens))
        self._buffer.make_display_region().set_camera(self._camera)

    def reset(self, sky: Floats, focal_px: float) -> None:
        self._meshes.node().remove_all_children()
        self._buffer.set_clear_color((*sky, 1))
        self._lens.set_film_size(*self._size)
        self._lens.set_focal_length(focal_px)
        self._lens.set_near_far(_NEAR_M, _FAR_M)

    def add(self, mesh: Mesh, texture: Pixels | None = None, tile_m: float = 1.0) -> None:
        """The colours are drawn as they are. An RGB texture is laid on from above."""
        rows = np.empty(len(mesh.vertices), _VERTEX)
        rows["position"], rows["uv"] = mesh.vertices, mesh.vertices[:, :2] / tile_m
        rows["colour"] = 255 * np.pad(mesh.colours.clip(0, 1), ((0, 0), (0, 1)), constant_values=1)
        data = core.GeomVertexData("mesh", core.GeomVertexFormat.get_v3c4t2(), core.Geom.UH_static)
        data.modify_array_handle(0).copy_data_from(rows.view(np.uint8))
        triangles = core.GeomTriangles(core.Geom.UH_static)
        triangles.set_index_type(core.Geom.NT_uint32)
        triangles.modify_vertices().modify_handle().copy_data_from(mesh.faces.astype(np.uint32))
        geom, node = core.Geom(data), core.GeomNode("mesh")
        geom.add_primitive(triangles)
        node.add_geom(geom)
        path = self._meshes.attach_new_node(node)
        path.set_attrib(core.ColorAttrib.make_vertex())
        if texture is not None:
            path.set_texture(_texture(texture))

    def draw(self, position: Floats, optical_to_world: Floats) -> Pixels:
        """A pinhole view in BGRA, with its bottom row first."""
        right, down, forward = optical_to_world.T
        self._camera.set_mat(core.LMatrix4(*right, 0, *forward, 0, *-down, 0, *position, 1))
        self._engine.render_frame()
        width, height = self._size
        return np.frombuffer(self._picture.get_ram_image(), np.uint8).reshape(height, width, 4)


@cache
def rasteriser(size: tuple[int, int]) -> Rasteriser:
    """One for the process, because Panda3D's engine draws every buffer that it has."""
    return Rasteriser(size)


def _texture(rgb: Pixels) -> Any:
    texture = core.Texture()
    texture.setup_2d_texture(*rgb.shape[1::-1], core.Texture.T_unsigned_byte, core.Texture.F_rgb)
    texture.set_ram_image(rgb[..., ::-1].tobytes())
    texture.set_minfilter(core.SamplerState.FT_linear)
    texture.set_magfilter(core.SamplerState.FT_linear)
    return texture
