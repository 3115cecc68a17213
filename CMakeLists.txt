cmake_minimum_required(VERSION 3.20.6...3.28.0)
project(ToothSeg)

# Placeholder: replace https://example.org in these three lines with the repository's host and owner. The catalogue
# reads them as text, so they hold no variable, and it requires a repository name that starts with "Slicer".
set(EXTENSION_HOMEPAGE "https://example.org/SlicerToothSeg")
set(EXTENSION_ICONURL "https://example.org/SlicerToothSeg/raw/main/Resources/Icons/ToothSeg.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/SlicerToothSeg/raw/main/docs/pictures/2-check.png")

set(EXTENSION_CONTRIBUTORS "The ToothSeg developers")
set(EXTENSION_DESCRIPTION "Segments and numbers the teeth in a cone-beam CT, in seconds, and exports an STL of every tooth.")
set(EXTENSION_DEPENDS "PyTorch")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# Slicer installs a file by its path from the CMakeLists.txt that names it, so the module has a separate call.
add_subdirectory(ToothSeg)
file(GLOB_RECURSE library RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ToothSegLib/*.py)
file(GLOB_RECURSE resources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS Resources/*)
slicerMacroBuildScriptedModule(NAME ToothSegLib SCRIPTS ${library} RESOURCES ${resources})

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
