KIND = "changed-setting"
