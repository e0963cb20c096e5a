-- Forwards each study that has an outline to Reliomics, once nothing has been added to it for StableAge seconds.
-- Storing the report makes the study stable again. Reliomics then detects the duplicate and skips it.
-- For a service with a segmenter, set RELIOMICS_FORWARD_ALL=1 in Orthanc's environment, to forward every study.
function OnStableStudy(study)
  for _, series in ipairs(ParseJson(RestApiGet('/studies/' .. study .. '/series'))) do
    local modality = series.MainDicomTags.Modality
    if modality == 'RTSTRUCT' or modality == 'SEG' or os.getenv('RELIOMICS_FORWARD_ALL') == '1' then
      local request = { Resources = { study }, Synchronous = false, Permissive = true }
      RestApiPost('/modalities/reliomics/store', DumpJson(request, true))
      return
    end
  end
end
