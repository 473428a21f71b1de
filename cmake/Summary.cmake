# Says which optional parts this build has, since a missing library only leaves its part out.

get_property(built GLOBAL PROPERTY FOVEA_MODULES)
get_property(left_out GLOBAL PROPERTY FOVEA_LEFT_OUT)
list(TRANSFORM built REPLACE "^fovea_module_" "")
list(SORT built)
list(JOIN built ", " built)
message(NOTICE "fovea ${PROJECT_VERSION} builds with: ${built}${left_out}")
