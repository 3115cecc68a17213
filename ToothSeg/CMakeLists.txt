slicerMacroBuildScriptedModule(NAME ToothSeg SCRIPTS ToothSeg.py)

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ToothSeg.py)
endif()
