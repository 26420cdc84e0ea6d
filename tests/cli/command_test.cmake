# Drives the command as a user does: cmake -DREQUANT=PROGRAM -DSCRATCH=FOLDER -DGROUP=NAME -P command_test.cmake
cmake_minimum_required(VERSION 3.25)

set(fixtures ${CMAKE_CURRENT_LIST_DIR}/fixtures)
set(fashion ${CMAKE_CURRENT_LIST_DIR}/../../examples/fashion)
file(REMOVE_RECURSE ${SCRATCH})
file(MAKE_DIRECTORY ${SCRATCH})

# Runs the command, checks its exit status, and leaves what it printed in `out` and `err`.
function(expect_status wanted)
  execute_process(COMMAND ${REQUANT} ${ARGN} WORKING_DIRECTORY ${SCRATCH}
    RESULT_VARIABLE status OUTPUT_VARIABLE out ERROR_VARIABLE err)
  if(NOT status STREQUAL wanted)
    message(SEND_ERROR "requant ${ARGN}: exit status ${status}, not ${wanted}\n${err}")
  endif()
  return(PROPAGATE out err)
endfunction()

function(expect_match text pattern)
  if(NOT text MATCHES "${pattern}")
    message(SEND_ERROR "no match for '${pattern}' in:\n${text}")
  endif()
  return(PROPAGATE CMAKE_MATCH_1)
endfunction()

function(expect)
  if(NOT (${ARGN}))
    message(SEND_ERROR "false: ${ARGN}")
  endif()
endfunction()

# Standard error is not a terminal here, so a success leaves it empty.
function(succeeds)
  expect_status(0 ${ARGN})
  expect_match("${err}" "^$")
  return(PROPAGATE out)
endfunction()

function(fails status pattern)
  expect_status(${status} ${ARGN})
  expect_match("${err}" "${pattern}")
endfunction()

function(expect_same_files first second)
  execute_process(COMMAND ${CMAKE_COMMAND} -E compare_files ${first} ${second} WORKING_DIRECTORY ${SCRATCH}
    RESULT_VARIABLE differs)
  if(differs)
    message(SEND_ERROR "${first} and ${second} differ")
  endif()
endfunction()

function(runs_to expected)
  succeeds(run ${ARGN} -o out.npy)
  expect_same_files(out.npy ${fixtures}/${expected})
endfunction()

function(test_usage)
  succeeds(--version)
  expect_match("${out}" "^requant [0-9]+\\.[0-9]+\\.[0-9]+\n$")
  succeeds(quantize --help)
  expect_match("${out}" "--calib DATA")
  succeeds(isas)
  expect_match("${out}" "scalar\n$")

  fails(2 "Subcommands")
  fails(2 "frobnicate" frobnicate)
  fails(2 "needs --output" run m.onnx --input x.npy)
  fails(2 "--threads" isas --threads 0)
  fails(2 "--isa" isas --isa z80)
  fails(2 "OUT=IN" run m.onnx --input x.npy -o out.npy --carry state)
  fails(2 "--scheme.*w9" quantize m.onnx --calib x.npy -o m.rq --scheme w9)
  fails(2 "--arithmetic.*tflite" quantize m.onnx --calib x.npy -o m.rq --arithmetic roman)
  fails(2 "no metric 'top0'" eval m.onnx --data x.npy --metric top0)
  fails(2 "sqnr needs --reference" eval m.onnx --data x.npy --metric sqnr)
endfunction()

function(test_bad_input)
  file(WRITE ${SCRATCH}/kept.rq "earlier result")
  file(WRITE ${SCRATCH}/earlier "earlier result")
  fails(1 "absent.npy: cannot open" quantize ${fashion}/model.onnx --calib absent.npy -o kept.rq)
  fails(1 "steps.npy: the shape .3, 2.*'image'" quantize ${fashion}/model.onnx --calib ${fixtures}/steps.npy -o kept.rq)
  expect_same_files(kept.rq earlier)

  fails(1 "kept.rq" inspect kept.rq)
  fails(1 "model.pt: .*must end in .onnx" inspect model.pt)
  fails(1 "absent/m.rq: cannot write" export ${fashion}/model.onnx -o absent/m.rq)
  fails(1 "out.csv: .*npz" run ${fashion}/model.onnx --input ${fashion}/data.npy -o out.csv)
  fails(1 "labels have the shape .600.*128 samples"
    eval ${fashion}/model.onnx --data ${fashion}/calibration.npy --labels ${fashion}/labels.npy --metric top1)
  file(GLOB litter ${SCRATCH}/.requant-*)
  expect_match("${litter}" "^$")
endfunction()

function(test_state)
  set(model ${fixtures}/accumulate.onnx)
  set(steps ${fixtures}/steps.npy)
  runs_to(steps-accumulated.npy ${model} --input ${steps} --carry next=state --set gain=2)
  fails(1 "several inputs" run ${model} --input ${steps} --set gain=2 -o out.npy)
  fails(1 "no input 'volume'" run ${model} --input ${steps} --set volume=2 -o out.npy)
  fails(1 "no output 'last'" run ${model} --input ${steps} --set gain=2 --carry last=state -o out.npy)
  fails(2 "'loud' is not a number" run ${model} --input ${steps} --set gain=loud -o out.npy)

  # The sums are (1, 2), (4, -2) and (-1, 4), and the labels 1, 0 and 0.
  succeeds(eval ${model} --data ${steps} --carry next=state --set gain=2 --labels ${fixtures}/steps-labels.npy
    --metric top1,top2)
  expect_match("${out}" "^top1 +66.67 %\ntop2 +100.00 %\n$")

  # Against a gain of 10, a gain of 9 is wrong by a tenth everywhere.
  succeeds(export ${model} --set gain=9 -o NINE.RQ)
  succeeds(eval NINE.RQ --reference ${model} --set gain=10 --data ${steps} --carry next=state
    --metric sqnr,cosine,agreement)
  expect_match("${out}" "^sqnr +20.00 dB\ncosine +1.000000\nagreement +100.00 %\n$")

  succeeds(quantize ${model} --set gain=2 --calib ${steps} --carry next=state -o q.rq)
  succeeds(eval q.rq --reference ${model} --set gain=2 --data ${steps} --carry next=state --metric sqnr)
  expect_match("${out}" "sqnr +([0-9.]+) dB")
  expect(${CMAKE_MATCH_1} GREATER 35)
endfunction()

function(test_pictures)
  set(any_size ${fixtures}/copy.onnx)
  set(two_by_two ${fixtures}/copy-2x2-channels-last.onnx)
  runs_to(ramp-normalised.npy ${any_size} --input ${fixtures}/ramp.png --resize 4 --crop 2 --channel-order bgr
    --mean 1,2,3 --deviation 2,4,8)
  runs_to(ramp-centre.npy ${two_by_two} --input ${fixtures}/ramp.png --resize 4x6)
  runs_to(turned-centres.npy ${two_by_two} --input ${fixtures}/turned --resize 16)
  runs_to(flat-resized.npy ${any_size} --input ${fixtures}/flat.png --resize 3)

  file(WRITE ${SCRATCH}/photos/page.jpg "<html>Not found</html>")
  fails(1 "page.jpg: is neither a JPEG nor a PNG" run ${any_size} --input photos -o out.npy)
  fails(1 "smaller than the crop" run ${any_size} --input ${fixtures}/ramp.png --resize 4 --crop 5 -o out.npy)
  fails(2 "multiply .* by 255" run ${any_size} --input ${fixtures}/ramp.png --deviation 0.229 -o out.npy)
  fails(2 "apply to JPEG and PNG" run ${any_size} --input ${fixtures}/steps.npy --mean 128 -o out.npy)
endfunction()

function(test_fashion)
  set(scored --data ${fashion}/data.npy --labels ${fashion}/labels.npy)
  succeeds(eval ${fashion}/model.onnx ${scored} --metric top1)
  expect_match("${out}" "top1 +93.33 %") # as in ONNX Runtime

  succeeds(quantize ${fashion}/model.onnx --calib ${fashion}/calibration.npy -o q.rq)
  expect_match("${out}" "size +[0-9.]+ kB.*output SQNR +[0-9.]+ dB")
  succeeds(eval q.rq ${scored} --reference ${fashion}/model.onnx --metric agreement,sqnr)
  expect_match("${out}" "agreement +([0-9.]+) %")
  expect(${CMAKE_MATCH_1} GREATER 98)
  expect_match("${out}" "sqnr +([0-9.]+) dB")
  expect(${CMAKE_MATCH_1} GREATER 30 AND ${CMAKE_MATCH_1} LESS 70)

  succeeds(inspect ${fashion}/model.onnx --json)
  string(JSON float_nodes GET "${out}" float_nodes)
  string(JSON float_bytes GET "${out}" weight_bytes)
  expect(${float_nodes} GREATER 0)
  succeeds(inspect q.rq --json)
  string(JSON float_nodes GET "${out}" float_nodes)
  string(JSON bytes GET "${out}" weight_bytes)
  math(EXPR tripled "3 * ${bytes}")
  expect(${float_nodes} EQUAL 0 AND ${tripled} LESS ${float_bytes})
  succeeds(inspect q.rq)
  expect_match("${out}" "input +uint8 .1, 1, 28, 28. +image\n.*  Conv .*output +float32 .1, 10. +logits\n")

  set(samples --input ${fashion}/calibration.npy)
  succeeds(run q.rq ${samples} --isa scalar -o reference.npz)
  succeeds(isas)
  string(REGEX MATCHALL "[^\n]+" isas "${out}")
  foreach(isa IN LISTS isas)
    succeeds(run q.rq ${samples} --isa ${isa} --threads 3 -o ${isa}.npz)
    expect_same_files(${isa}.npz reference.npz)
  endforeach()
  succeeds(run q.rq ${samples} --raw -o codes.npy)
  file(STRINGS ${SCRATCH}/codes.npy header REGEX "descr" LIMIT_COUNT 1)
  expect_match("${header}" "'.[iu][12]'.*\\(128, 1, 10\\)")

  succeeds(export q.rq -o "copy of é.rq")
  expect_same_files(q.rq "copy of é.rq")

  succeeds(bench q.rq ${samples} --seconds 0 --layers --json)
  string(JSON median GET "${out}" median_ms)
  string(JSON layers GET "${out}" layers)
  expect(${median} GREATER 0)
  expect_match("${layers}" "Conv")
  succeeds(bench q.rq --seconds 0 --layers)
  expect_match("${out}" "Conv.*median +[0-9.]+ ms")
endfunction()

function(test_finetune)
  set(model ${fashion}/model.onnx)
  set(samples ${fashion}/calibration.npy)
  set(scored --data ${fashion}/data.npy --labels ${fashion}/labels.npy --reference ${model} --metric top1,sqnr)

  # Leaves a model's top-1 and SQNR, in hundredths, in `top1` and `sqnr`.
  function(score file)
    succeeds(eval ${file} ${scored})
    foreach(metric IN ITEMS top1 sqnr)
      string(REGEX REPLACE ".*${metric} +([0-9]+)\\.([0-9][0-9]).*" "\\1\\2" ${metric} "${out}")
    endforeach()
    return(PROPAGATE top1 sqnr)
  endfunction()

  succeeds(quantize ${model} --calib ${samples} --scheme w4a4 -o plain.rq)
  score(plain.rq)
  math(EXPR better "${sqnr} + 400")
  succeeds(finetune ${model} --data ${samples} --scheme w4a4 -o tuned.rq)
  expect_match("${out}" "epoch [0-9]+ took the output from [0-9.]+ to [0-9.]+ dB on the 16 samples held aside")
  score(tuned.rq)
  expect(${sqnr} GREATER ${better})
  foreach(method IN ITEMS "adaquant_zy[64,4,4]" "qdrop[64,8,4]")
    succeeds(quantize ${model} --calib ${samples} --scheme w4a4 --refine ${method} -o refined.rq)
    score(refined.rq)
    expect(${sqnr} GREATER ${better})
  endforeach()

  # Trained on 112 pictures, it wins back half of the top-1 lost on 600 others, where float has 93.33 %. At w4a4 only
  # 17 of those are lost, which is too few to tell half from chance.
  expect_status(0 quantize ${model} --calib ${samples} --scheme w3a3 -o plain.rq)
  score(plain.rq)
  math(EXPR halfway "(${top1} + 9333) / 2")
  expect_status(0 finetune ${model} --data ${samples} --scheme w3a3 -o tuned.rq)
  score(tuned.rq)
  expect(${top1} GREATER ${halfway})

  set(labelled --data ${fashion}/data.npy --labels ${fashion}/labels.npy --scheme w2a4 --epochs 1)
  expect_status(0 finetune ${model} ${labelled} -o labelled.rq)
  expect_match("${out}" "epoch 1 took top-1 from [0-9.]+ to [0-9.]+ % on the 75 samples held aside")

  fails(1 "labels have the shape .600., but .*calibration.npy holds 128 samples"
    finetune ${model} --data ${samples} --labels ${fashion}/labels.npy -o never.rq)
  fails(2 "--learning-rate" finetune ${model} --data ${samples} --learning-rate 0 -o never.rq)
  fails(2 "--epochs" finetune ${model} --data ${samples} --epochs 0 -o never.rq)
  expect(NOT EXISTS ${SCRATCH}/never.rq)
endfunction()

function(test_lower)
  set(model ${fashion}/model.onnx)
  set(samples ${fashion}/calibration.npy)
  succeeds(quantize ${model} --calib ${samples} -o q.rq)
  foreach(target IN ITEMS ethos-u circle cadence zhouyi)
    succeeds(lower q.rq --target ${target} --verify ${samples} -o ${target}.rq)
    expect_match("${out}" "switch-arithmetic, which .*from +[0-9]+ nodes, exact on uint8 int16.*${target} accepts")
    succeeds(eval ${target}.rq --data ${samples} --reference ${model} --metric sqnr)
    expect_match("${out}" "sqnr +([0-9.]+)")
    expect(${CMAKE_MATCH_1} GREATER 27)
  endforeach()

  succeeds(lower ${model} --target cadence --print-changes -o float.rq)
  expect_match("${out}" "conv-to-im2row\n- [^\n]* = Conv\\(.*\n\\+ [^\n]* = Im2Row\\(")
  succeeds(lower ${model} --target cadence --opt-level 0 -o float.rq)
  succeeds(inspect float.rq --dot)
  expect_match("${out}" "^digraph .*label=\"Conv")

  fails(1 "model.onnx: ethos-u does not accept [0-9]+ nodes:.*\\(Conv\\): '[^']*' is float32"
    lower ${model} --target ethos-u -o never.rq)
  fails(2 "--target: 'tpu' is not one of" lower q.rq --target tpu -o never.rq)
  fails(2 "--opt-level" lower q.rq --target circle --opt-level 4 -o never.rq)
  expect(NOT EXISTS ${SCRATCH}/never.rq)
endfunction()

include(${CMAKE_CURRENT_LIST_DIR}/../compass/job_test.cmake)

cmake_language(CALL test_${GROUP})
