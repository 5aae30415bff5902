# Install rules, by component: runtime (the library and the plugins), command, development, and bundle.
# A plain install leaves out `bundle`, and so uses the C++ libraries where the build found them.
include(CMakePackageConfigHelpers)

set(plugins)
get_directory_property(folders DIRECTORY ${PROJECT_SOURCE_DIR} SUBDIRECTORIES)
list(FILTER folders INCLUDE REGEX "/plugins/[^/]+$")
foreach(folder IN LISTS folders)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type STREQUAL MODULE_LIBRARY)
      list(APPEND plugins ${target})
    endif()
  endforeach()
endforeach()

add_custom_target(runtime)
add_dependencies(runtime keel ${plugins})

# CMake leaves folders inside the checkout out of an installed file's search path, and ./dev keeps the libraries in one.
list(TRANSFORM CMAKE_PREFIX_PATH APPEND /lib OUTPUT_VARIABLE library_folders)
# The build folder is laid out as an install is, so one path serves both. Otherwise CMake would pad the build's with
# empty entries, which make the loader search the working directory.
set_target_properties(keel keel_command ${plugins} PROPERTIES
  INSTALL_RPATH "${library_folders}" INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
set_target_properties(keel_command PROPERTIES INSTALL_RPATH "$ORIGIN/../lib;${library_folders}")
set_target_properties(keel_server PROPERTIES
  INSTALL_RPATH "$ORIGIN;${library_folders}" INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
set_target_properties(keel_plugin_sdk PROPERTIES EXPORT_NAME plugin_sdk)
target_compile_features(keel INTERFACE cxx_std_20)

install(TARGETS keel EXPORT Keel INCLUDES DESTINATION include LIBRARY DESTINATION lib COMPONENT runtime)
# The host looks for plugins in the folder `keel` beside itself.
install(TARGETS ${plugins} LIBRARY DESTINATION lib/keel COMPONENT runtime)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION share/licenses/keel COMPONENT runtime)
install(TARGETS keel_command RUNTIME DESTINATION bin COMPONENT command)
install(TARGETS keel_server LIBRARY DESTINATION lib COMPONENT command)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME development)
install(TARGETS keel_plugin_sdk EXPORT Keel INCLUDES DESTINATION include ARCHIVE DESTINATION lib)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/kernel/include/ ${PROJECT_SOURCE_DIR}/plugin_sdk/include/
  DESTINATION include)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/plugin_sdk/template DESTINATION share/keel PATTERN build EXCLUDE)
install(EXPORT Keel NAMESPACE Keel:: FILE KeelTargets.cmake DESTINATION lib/cmake/Keel)
write_basic_package_version_file(KeelConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES KeelConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/KeelConfigVersion.cmake
  ${PROJECT_SOURCE_DIR}/plugin_sdk/KeelPlugin.cmake ${PROJECT_SOURCE_DIR}/plugin_sdk/exports.map
  DESTINATION lib/cmake/Keel)
foreach(name keel keel-plugin-sdk)
  configure_file(${name}.pc.in ${name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION lib/pkgconfig)
endforeach()

if(NOT LINUX)
  return()
endif()

find_program(KEEL_PATCHELF patchelf)
if(NOT Python_EXECUTABLE)
  set(Python_EXECUTABLE python3)
endif()
install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND
    \"${Python_EXECUTABLE}\" \"${CMAKE_CURRENT_SOURCE_DIR}/bundle.py\" \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\"
    --patchelf \"${KEEL_PATCHELF}\" --nm \"${CMAKE_NM}\" --strip \"${CMAKE_STRIP}\")"
  COMPONENT bundle EXCLUDE_FROM_ALL)

# The target `stage` fills stage/ with everything, bundled; `archive` packs that in dist/, both in the build folder.
set(stage ${PROJECT_BINARY_DIR}/stage)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/kernel/include/* ${PROJECT_SOURCE_DIR}/plugin_sdk/include/*)
file(GLOB rules * ${PROJECT_SOURCE_DIR}/plugin_sdk/*.cmake ${PROJECT_SOURCE_DIR}/plugin_sdk/template/*.*)
add_custom_command(OUTPUT stage.stamp VERBATIM COMMENT "Staging Keel with its libraries"
  DEPENDS keel keel_command keel_server keel_plugin_sdk ${plugins} ${headers} ${rules}
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${stage}
  COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${stage} > stage.log
  COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${stage} --component bundle >> stage.log
  COMMAND ${CMAKE_COMMAND} -E touch stage.stamp)
add_custom_target(stage DEPENDS stage.stamp)

set(name keel-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
add_custom_target(archive VERBATIM WORKING_DIRECTORY ${PROJECT_BINARY_DIR}
  COMMAND ${CMAKE_COMMAND} -E rm -rf dist
  COMMAND ${CMAKE_COMMAND} -E make_directory dist
  COMMAND tar --create --gzip --file dist/${name}.tar.gz --sort=name --owner=0 --group=0 --numeric-owner
    --transform s/^stage/${name}/ stage)
add_dependencies(archive stage)
