#include "support/suite.h"

#include "support/cases.h"
#include "support/detectors.h"

namespace kiln::test {

GraphCase wired(std::string name, const Shape& shape, std::function<Net::Values(Net&, ValueId)> wire, DataType type) {
  return {std::move(name), [shape, type, wire = std::move(wire)] {
            Net net;
            return net.finish(wire(net, net.input(shape, type)));
          }};
}

const std::vector<GraphCase>& graph_suite() {
  static const std::vector<GraphCase> suite = [] {
    std::vector<GraphCase> cases = {
        {"yolov5", [] { return small_yolov5({2, 3, 24, 40}); }},
        {"yolor", [] { return small_yolor({1, 3, 40, 24}); }},
        {"yolov8", [] { return small_yolov8({2, 3, 24, 40}); }},
        {"int8_detector", [] { return small_int8_detector({2, 3, 20, 28}); }},
    };
    for (const std::vector<GraphCase>& more :
         {convolution_cases(), block_cases(), operator_cases(), attention_cases()}) {
      cases.insert(cases.end(), more.begin(), more.end());
    }
    return cases;
  }();
  return suite;
}

}  // namespace kiln::test
